"""A real Apache Kafka broker for tests and drills, and the `kafka` fixture."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import time
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
from aiokafka.admin import AIOKafkaAdminClient
from cryptography.hazmat.primitives import serialization as pem

from tests.absent import skip
from tests.waiting import free_port

POM = Path(__file__).with_name("kafka.pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shadow"
USER, PASSWORD = "shadow", "a-test-password"


class KafkaAbsent(Exception):
    """Java, Maven or Maven Central is missing."""


def jars():
    """The folder of the broker's jars, which Maven fetches once."""
    if not shutil.which("java"):
        raise KafkaAbsent("java is not on PATH")
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
            command = ["mvn", "-q", "-B", "-f", POM, goal, f"-DoutputDirectory={partial}"]
            try:
                subprocess.run(command, check=True, capture_output=True, timeout=200)
            except (OSError, subprocess.SubprocessError) as error:
                raise KafkaAbsent(f"Maven could not fetch Kafka ({type(error).__name__})") from error
            partial.rename(folder)
    return folder


class Broker:
    """One KRaft node on loopback. Its addresses are known before it starts, and its data outlives a stop.

    With `secure`, `sasl_address` wants USER and PASSWORD (PLAIN or SCRAM-SHA-512), and `tls_address` wants
    the same over TLS, with a certificate that `ca_file` signed. Every method blocks until it is done.
    """

    def __init__(self, folder, *, secure=False):
        self._classpath = f"{jars()}/*"
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._secure = secure
        self._process = None
        addresses = [f"127.0.0.1:{free_port()}" for _ in range(4)]
        self.address, self.sasl_address, self.tls_address, self._controller = addresses
        self.ca_file = self._folder / "ca.pem"
        self._log = self._folder / "broker.log"
        self._config = self._folder / "server.properties"
        self._cluster_id = uuid.uuid4().hex[:21] + "A"
        self._configure(self._properties())

    def _configure(self, properties):
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))

    def join(self, nodes):
        """Become one of these nodes' cluster, in which a write needs two copies. Call it before `start`."""
        self._cluster_id = nodes[0]._cluster_id
        voters = [f"{number}@{node._controller}" for number, node in enumerate(nodes, 1)]
        clustered = {
            "node.id": nodes.index(self) + 1,
            "controller.quorum.voters": ",".join(voters),
            "offsets.topic.replication.factor": len(nodes),
            "min.insync.replicas": 2,
            # A node that is back leads its partitions again within seconds, not minutes.
            "leader.imbalance.check.interval.seconds": 5,
        }
        self._configure(self._properties() | clustered)

    def _properties(self):
        listeners = f"PLAINTEXT://{self.address}"
        if self._secure:
            listeners += f",SASL_PLAINTEXT://{self.sasl_address},SASL_SSL://{self.tls_address}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{self._controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
            "SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
            "log.dirs": self._folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2**21,
            # A restarted node waits for its former self to expire.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        }
        return properties | (self._security() if self._secure else {})

    def _security(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert("127.0.0.1")
        key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        keystore = self._folder / "broker.pem"
        keystore.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
        properties = {
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
        }
        modules = "org.apache.kafka.common.security"
        for listener in ("listener.name.sasl_plaintext", "listener.name.sasl_ssl"):
            plain = f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            properties[f"{listener}.plain.sasl.jaas.config"] = plain
            properties[f"{listener}.oauthbearer.sasl.jaas.config"] = (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
            )
            properties[f"{listener}.scram-sha-512.sasl.jaas.config"] = (
                f"{modules}.scram.ScramLoginModule required;"
            )
        return properties

    def _java(self, *arguments):
        quick_start = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
        with self._log.open("a") as log:
            command = ["java", *quick_start, "-cp", self._classpath, *arguments]
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder)

    def start(self):
        self._log.write_text("")
        if not (self._folder / "data").exists():
            scram = f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"
            options = ["--cluster-id", self._cluster_id, "--config", self._config, "--add-scram", scram]
            self._java("kafka.tools.StorageTool", "format", *options).wait()
        self._process = self._java("kafka.Kafka", self._config)
        deadline = time.monotonic() + 180
        while "Kafka Server started" not in self._log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Kafka did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.2)
        return self

    def stop(self):
        """As a crash would: with no goodbye to its clients."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Connections stay open, and nothing answers on them."""
        self._process.send_signal(signal.SIGSTOP)
        # On a busy machine its threads go on answering until the signal has reached them all.
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Cluster:
    """Three nodes, each a broker and a controller. They stop, start and freeze together, as one Broker."""

    def __init__(self, folder, *, secure=False):
        self.nodes = [Broker(Path(folder, str(number)), secure=secure) for number in range(3)]
        for node in self.nodes:
            node.join(self.nodes)
        self.address = ",".join(node.address for node in self.nodes)
        self.sasl_address = ",".join(node.sasl_address for node in self.nodes)

    def _on_each(self, action):
        # No node finishes its start before there is a quorum.
        with ThreadPoolExecutor(len(self.nodes)) as threads:
            list(threads.map(action, self.nodes))

    def start(self):
        """Start those that are stopped."""
        self._on_each(lambda node: node._process or node.start())

    def stop(self):
        self._on_each(Broker.stop)

    def freeze(self):
        self._on_each(Broker.freeze)

    def thaw(self):
        self._on_each(Broker.thaw)

    def partitions(self, topic):
        """Each partition's `leader`, `replicas` and `isr`, as node ids. Node 1 is `nodes[0]`."""

        async def describe():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
            await admin.start()
            try:
                return await admin.describe_topics([topic])
            finally:
                await admin.close()

        (described,) = asyncio.run(describe())
        return described["partitions"]


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The run's own broker, with its secure listeners. A test that stops or freezes it brings it back."""
    try:
        own = Broker(tmp_path_factory.mktemp("kafka"), secure=True)
    except KafkaAbsent as reason:
        skip(f"this needs Apache Kafka: {reason}")
    with own:
        yield own


@pytest.fixture(scope="session")
def kafka(request):
    """A bootstrap address: SHADOW_TEST_KAFKA, else Apache Kafka, else (never in CI) a stand-in."""
    if address := os.environ.get("SHADOW_TEST_KAFKA"):
        yield address
        return
    try:
        jars()
    except KafkaAbsent as reason:
        if os.environ.get("CI"):
            pytest.fail(f"CI needs Apache Kafka: {reason}")
        warnings.warn(
            f"Kafka tests ran on librdkafka's mock cluster, not Apache Kafka: {reason}", stacklevel=1
        )
        from confluent_kafka import Producer

        mock = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (node,) = mock.list_topics(timeout=10).brokers.values()
        yield f"{node.host}:{node.port}"
    else:
        yield request.getfixturevalue("broker").address
