"""Decides what a sealed command is given of the machine: its variables, its files and whom it trusts."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from shadow.config import Config
from shadow.config.candidates import CandidateSettings
from shadow.core.errors import UserError
from shadow.seal.dotenv import censored_copies
from shadow.seal.handshake import Terms
from shadow.seal.inside.plan import CA_BUNDLE, HOME, SCRATCH, Plan

# These say where programs are and how they speak. None holds a secret.
_INHERITED = (
    *("PATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYENV_ROOT", "PYENV_VERSION", "NODE_PATH", "JAVA_HOME"),
)
_CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("HTTPLIB2_CA_CERTS", "GIT_SSL_CAINFO", "DENO_CERT"),
)
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)
# Packages that bring a list of authorities, and read it whatever the variables say.
_PACKAGES_BUNDLES = ("stripe/data/ca-certificates.crt", "certifi/cacert.pem", "botocore/cacert.pem")
# Where pyenv, Poetry and Pipenv keep the environments that they start a command in.
_MANAGED_PYTHONS = (".pyenv/versions/*", ".cache/pypoetry/virtualenvs/*", ".local/share/virtualenvs/*")
_KEYS_AT_HOME = (".ssh", ".aws", ".kube", ".gnupg", ".netrc", ".git-credentials", ".docker/config.json")
_WEB_PORTS = {80, 443}


def plan_for(settings: CandidateSettings, config: Config, terms: Terms) -> Plan:
    """Plans a seal whose gateway has these terms. Raises UserError."""
    folder, environment = Path.cwd(), _environment(settings)
    package_folders = set(_package_folders(settings.command[0], environment))
    program = shutil.which(settings.command[0], path=environment.get("PATH")) or ""
    mentioned = [
        folder,
        os.path.realpath(program),
        *settings.command,
        *environment.values(),
        *package_folders,
    ]
    return Plan(
        command=list(settings.command),
        folder=str(folder),
        environment=environment,
        port=settings.port,
        caught_ports=sorted(_WEB_PORTS.union(terms.ports) - {settings.port or 0}),
        hidden=[*_hidden(settings, config, folder), *_keys_at_home(mentioned)],
        replaced=censored_copies(
            _dotenv_folders(settings, config, folder), environment, config.sampling.secret_names
        ),
        kept_in_scratch=_in_scratch(mentioned),
        ca_pem=terms.ca_pem,
        ca_bundles=_ca_bundles(package_folders),
    )


def _environment(settings: CandidateSettings) -> dict[str, str]:
    for name in settings.pass_env:
        if name not in os.environ:
            raise UserError(f"{name} is not set, so it cannot be passed on. Set it in Shadow's environment.")
    environment = {name: os.environ[name] for name in (*_INHERITED, *settings.pass_env) if name in os.environ}
    defaults = dict.fromkeys(_CA_VARIABLES, CA_BUNDLE) | {
        "HOME": HOME,
        "TMPDIR": SCRATCH,
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(_home() / ".local")),
        "PYTHONUNBUFFERED": "1",
        "SHADOW_SIDE": "candidate",
    }
    if settings.port:
        defaults["PORT"] = str(settings.port)
    return defaults | environment | settings.env


def _home() -> Path:
    return Path(os.environ.get("HOME", "/"))


def _hidden(settings: CandidateSettings, config: Config, folder: Path) -> list[str]:
    paths = [config.data_dir, config.source, config.queue.tls_key_file, config.queue.sasl_token_file]
    hidden = [os.path.realpath(path.expanduser()) for path in (*paths, *settings.hide) if path]
    for path in hidden:
        if folder.is_relative_to(path):
            raise UserError(
                f"{path} is hidden from it, and holds its working directory. "
                "Give data_dir a folder of its own, and keep this one out of hide."
            )
    return hidden


def _keys_at_home(mentioned: Iterable[object]) -> list[str]:
    """Lists the usual places of the user's own keys, less any that the command is pointed to."""
    text = "\n".join(map(str, mentioned))
    places = [str(_home() / name) for name in _KEYS_AT_HOME]
    return [os.path.realpath(place) for place in places if os.access(place, os.F_OK) and place not in text]


def _dotenv_folders(settings: CandidateSettings, config: Config, folder: Path) -> set[Path]:
    """Finds where loaders look: in the folders of the command, its files and the config, and above those."""
    named = [Path(os.path.realpath(word)) for word in settings.command[1:] if os.access(word, os.F_OK)]
    if config.source:
        named.append(config.source.absolute())
    return {above for place in (folder, *named) for above in (place, *place.parents)}


def _ca_bundles(package_folders: Iterable[Path]) -> list[str]:
    possible = [packages / bundle for packages in package_folders for bundle in _PACKAGES_BUNDLES]
    possible += map(Path, _SYSTEM_BUNDLES)
    return sorted({os.path.realpath(path) for path in possible if os.access(path, os.R_OK)})


def _in_scratch(mentioned: Iterable[object]) -> list[str]:
    """Lists the entries of the host's /tmp that the command seems to need."""
    entries = map(str, Path(SCRATCH).iterdir())
    text = "".join(f"{value}/" for value in mentioned).replace(os.pathsep, "/").replace(" ", "/")
    return sorted(entry for entry in entries if f"{entry}/".replace(" ", "/") in text and entry != HOME)


def _package_folders(program: str, environment: dict[str, str]) -> Iterator[Path]:
    """Finds where the command's Python may have its packages, without running anything."""
    programs = [program.rpartition("/")[0], *environment.get("PATH", "").split(os.pathsep)]
    prefixes = [Path(folder).absolute().parent for folder in programs if folder]
    prefixes += [Path(environment[name]) for name in ("VIRTUAL_ENV", "PYTHONUSERBASE") if name in environment]
    with suppress(OSError):
        prefixes += Path.cwd().iterdir()
        for pattern in _MANAGED_PYTHONS:
            prefixes += _home().glob(pattern)
    yield from (Path(folder).absolute() for folder in environment.get("PYTHONPATH", "").split(os.pathsep))
    for prefix in prefixes:
        with suppress(OSError):
            for packages in prefix.glob("lib/python*/*-packages"):
                yield packages
                yield from _added_by_pth_files(packages)


def _added_by_pth_files(packages: Path) -> Iterator[Path]:
    for file in packages.glob("*.pth"):
        for line in file.read_text(errors="replace").splitlines():
            if line and not line.startswith(("#", "import")):
                yield packages / line
