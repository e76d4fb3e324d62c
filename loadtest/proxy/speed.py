"""CPU, latency and throughput. Rounds are interleaved, and a ratio is the median of each round's ratio."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

import aiohttp

from loadtest.figures import Figure
from loadtest.proxy.rig import ANSWER, CHAT, EVENT, QUESTION, Rig, Run, Server, production, wrk
from tests.kafka import Broker

PASS = "location / { proxy_pass http://production; }"
MIRROR = "location / {{ mirror /copy; proxy_pass http://production; }} location = /copy {{ proxy_pass {}; }}"


async def interleave(rounds: int, measures: dict[str, Callable[[], Awaitable]]) -> dict[str, list]:
    results = {name: [] for name in measures}
    for number in range(rounds):
        for name in reversed(measures) if number % 2 else measures:
            results[name].append(await measures[name]())
    return results


def ratio(these: list[float], those: list[float]) -> float:
    return median(this / that for this, that in zip(these, those, strict=True))


async def _origin(rig: Rig) -> Server:
    return await rig.nginx(f"location / {{ default_type application/json; return 200 '{ANSWER}'; }}")


async def _broker(rig: Rig) -> Broker:
    return await asyncio.to_thread(rig.enter_context, Broker(rig.folder()))


async def _take_turns(url: str, broker: Broker, rounds: int) -> tuple[dict[str, list[Run]], float]:
    """The runs of one set of new processes, and the most samples that any of them dropped."""
    async with Rig() as rig:
        servers = {
            "nginx": await rig.nginx(PASS, url),
            "nginx with mirror": await rig.nginx(MIRROR.format("http://production"), url),
            "bare relay": await rig.bare(url),
            "1%": await rig.shadow(url, 0.01),
            "100%": await rig.shadow(url, 1),
            "1% on Kafka": await rig.shadow(url, 0.01, broker.address),
            "100% on Kafka": await rig.shadow(url, 1, broker.address),
        }
        runs = await interleave(rounds, {name: partial(wrk, server, 2) for name, server in servers.items()})
        shadows = [server for server in servers.values() if server.admin]
        return runs, max([await server.metric("shadow_dropped_total") for server in shadows])


async def cpu(rig: Rig, rounds: int) -> list[Figure]:
    """One round can be a quarter off the next, and one process 5% off its twin, so there are many of both."""
    url, broker = (await _origin(rig)).url, await _broker(rig)
    sets, drops = zip(*[await _take_turns(url, broker, rounds) for _ in range(6)], strict=True)
    runs = {name: [run for one in sets for run in one[name]] for name in sets[0]}
    each = {name: [run.cpu_each for run in some] for name, some in runs.items()}
    return [
        *(Figure(f"CPU a request: {name}", median(values), "µs") for name, values in each.items()),
        Figure("requests a second at 1%", median(run.per_second for run in runs["1%"])),
        # The end of a run cuts off one request a connection. Any further drop would flatter the figures.
        Figure("samples dropped", max(drops), at_most=32 * rounds),
        Figure("CPU at 1% / nginx", ratio(each["1%"], each["nginx"]), at_most=10),
        Figure("CPU at 100% / nginx", ratio(each["100%"], each["nginx"])),
        Figure("CPU at 100% / at 1%", ratio(each["100%"], each["1%"]), at_most=2),
        Figure("the same on Kafka", ratio(each["100% on Kafka"], each["1% on Kafka"]), at_most=2),
    ]


async def latency(rig: Rig, rounds: int) -> list[Figure]:
    origin = await _origin(rig)
    servers = {
        "direct": origin,
        "bare relay": await rig.bare(origin.url),
        "1%": await rig.shadow(origin.url, 0.01),
    }
    runs = await interleave(rounds, {name: partial(wrk, server, 1, 1) for name, server in servers.items()})
    direct = median(run.median_latency for run in runs.pop("direct"))
    added = {name: [run.median_latency - direct for run in some] for name, some in runs.items()}
    return [
        *(Figure(f"added latency: {name}", median(values), "µs") for name, values in added.items()),
        Figure("added latency / bare relay", ratio(added["1%"], added["bare relay"]), at_most=1.25),
    ]


async def chunks(rig: Rig, rounds: int) -> list[Figure]:
    streams, events = 100, 150
    url, client = await rig.serve(production), await rig.enter_async_context(aiohttp.ClientSession())

    async def stream(server: Server) -> None:
        async with client.post(f"{server.url}{CHAT}?events={events}&gap=0.015", data=QUESTION) as response:
            assert await response.read() == EVENT * events

    async def measure(server: Server) -> float:
        before = server.cpu()
        await asyncio.gather(*(stream(server) for _ in range(streams)))
        return (server.cpu() - before) / (streams * events) * 1e6

    servers = {"bare relay": await rig.bare(url), "1%": await rig.shadow(url, 0.01)}
    each = await interleave(rounds, {name: partial(measure, server) for name, server in servers.items()})
    return [
        *(Figure(f"CPU a chunk: {name}", median(values), "µs") for name, values in each.items()),
        Figure("CPU a chunk / bare relay", ratio(each["1%"], each["bare relay"]), at_most=1.25),
    ]


async def faults(rig: Rig, rounds: int) -> list[Figure]:
    """By the clock, not by CPU time, which would not show a request that waits.

    One round's throughput can be a fifth off the next's, so rounds are short and many, with a control.
    """
    url, broker, slow_target = (await _origin(rig)).url, await _broker(rig), await rig.serve(production)
    healthy, control, slow, dead = [await rig.shadow(url, 0.01) for _ in range(4)]
    await rig.evaluate(healthy, seconds_each=0)
    await rig.evaluate(control, seconds_each=0)
    await rig.evaluate(slow, seconds_each=2)
    on_kafka = await rig.shadow(url, 0.01, broker.address)

    async def frozen():
        broker.freeze()
        try:
            return await wrk(on_kafka, 1, settle=False)
        finally:
            broker.thaw()
            await on_kafka.settle()

    servers = {
        "mirror": await rig.nginx(MIRROR.format("http://production"), url),
        "slow mirror": await rig.nginx(MIRROR.format(f"{slow_target}/?gap=2"), url),
        "control": control,
        "slow": slow,
        "healthy": healthy,
        "dead": dead,
        "kafka": on_kafka,
    }
    measures = {name: partial(wrk, server, 1) for name, server in servers.items()} | {"frozen": frozen}
    runs = await interleave(4 * rounds, measures)
    rate = {name: [run.per_second for run in some] for name, some in runs.items()}
    return [
        Figure("throughput kept: nothing wrong (the control)", ratio(rate["control"], rate["healthy"])),
        Figure("throughput kept: candidate slow", ratio(rate["slow"], rate["healthy"]), at_least=0.9),
        Figure("throughput kept: evaluator dead", ratio(rate["dead"], rate["healthy"]), at_least=0.9),
        Figure("throughput kept: broker frozen", ratio(rate["frozen"], rate["kafka"]), at_least=0.9),
        Figure("throughput kept: nginx mirror, slow target", ratio(rate["slow mirror"], rate["mirror"])),
    ]
