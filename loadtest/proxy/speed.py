"""CPU, latency and throughput. Rounds are interleaved, and a ratio is the median of each round's ratio."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

import aiohttp

from loadtest.figures import Figure, ratio
from loadtest.proxy.rig import ANSWER, CHAT, EVENT, QUESTION, Rig, Run, Server, production, wrk
from tests.kafka import Broker

PASS = "location / { proxy_pass http://production; }"
STREAM = "location / { proxy_buffering off; proxy_pass http://production; }"
MIRROR = "location / {{ mirror /copy; proxy_pass http://production; }} location = /copy {{ proxy_pass {}; }}"


async def interleave(rounds: int, measures: dict[str, Callable[[], Awaitable]]) -> dict[str, list]:
    results = {name: [] for name in measures}
    for number in range(rounds):
        for name in reversed(measures) if number % 2 else measures:
            results[name].append(await measures[name]())
    return results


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
        runs = await interleave(rounds, {name: partial(wrk, server, 1) for name, server in servers.items()})
        shadows = [server for server in servers.values() if server.admin]
        return runs, max([await server.metric("shadow_dropped_total") for server in shadows])


async def cpu(rig: Rig, rounds: int = 3) -> list[Figure]:
    """One process can be 5% off its twin, so the rounds are run on two sets of them."""
    url, broker = (await _origin(rig)).url, await _broker(rig)
    sets, drops = zip(*[await _take_turns(url, broker, rounds) for _ in range(2)], strict=True)
    runs = {name: [run for one in sets for run in one[name]] for name in sets[0]}
    each = {name: [run.cpu_each for run in some] for name, some in runs.items()}
    return [
        *(Figure(f"CPU a request: {name}", median(values), "µs") for name, values in each.items()),
        Figure("requests a second at 1%", median(run.per_second for run in runs["1%"])),
        # The end of a run cuts off one request a connection. Any further drop would flatter the figures.
        Figure("samples dropped", max(drops), at_most=32 * rounds),
        *(
            ratio(f"CPU at {name} / nginx", each[name], each["nginx"], at_most=target)
            for name, target in {"1%": 6, "100%": 11, "1% on Kafka": 6, "100% on Kafka": 11}.items()
        ),
    ]


async def latency(rig: Rig, rounds: int = 5) -> list[Figure]:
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
        ratio("added latency / bare relay", added["1%"], added["bare relay"], at_most=1.25),
    ]


async def chunks(rig: Rig, rounds: int = 4) -> list[Figure]:
    """Each chunk comes by itself, as a model's do."""
    streams, events = 60, 200
    url, client = await rig.serve(production), await rig.enter_async_context(aiohttp.ClientSession())

    async def stream(server: Server) -> None:
        async with client.post(f"{server.url}{CHAT}?events={events}&gap=0.008", data=QUESTION) as response:
            assert await response.read() == EVENT * events

    async def measure(server: Server) -> float:
        before = server.cpu()
        await asyncio.gather(*(stream(server) for _ in range(streams)))
        await server.settle()
        return (server.cpu() - before) / streams * 1e3

    servers = {
        "nginx": await rig.nginx(STREAM, url),
        "bare relay": await rig.bare(url),
        "1%": await rig.shadow(url, 0.01),
        "100%": await rig.shadow(url, 1),
    }
    each = await interleave(rounds, {name: partial(measure, server) for name, server in servers.items()})
    return [
        *(Figure(f"CPU for {events} chunks: {name}", median(values), "ms") for name, values in each.items()),
        ratio("CPU for a stream at 1% / nginx", each["1%"], each["nginx"], at_most=6),
        ratio("CPU for a stream at 100% / nginx", each["100%"], each["nginx"], at_most=11),
        ratio("CPU for a stream at 1% / bare relay", each["1%"], each["bare relay"], at_most=1.25),
    ]


async def faults(rig: Rig, rounds: int = 8) -> list[Figure]:
    """By the clock, not by CPU time, which would not show a request that waits.

    A machine's speed can change by a fifth from one second to the next. So each relay runs at the same time
    as a healthy one, on the same core, and the healthy one gets whatever time the other spends waiting.
    """
    url, broker, slow_target = (await _origin(rig)).url, await _broker(rig), await rig.serve(production)
    healthy, control, slow, dead = [await rig.shadow(url, 0.01) for _ in range(4)]
    await rig.evaluate(healthy, seconds_each=0)
    await rig.evaluate(control, seconds_each=0)
    await rig.evaluate(slow, seconds_each=2)
    frozen = await rig.shadow(url, 0.01, broker.address)
    mirror = await rig.nginx(MIRROR.format("http://production"), url)
    slow_mirror = await rig.nginx(MIRROR.format(f"{slow_target}/?gap=2"), url)

    async def kept(name: str, server: Server, beside: Server, rounds: int, **target: float) -> Figure:
        for relay in (server, beside):
            relay.pin()
        runs = [
            await asyncio.gather(wrk(server, 1, settle=False), wrk(beside, 1, settle=False))
            for _ in range(rounds)
        ]
        these, those = ([run.per_second for run in side] for side in zip(*runs, strict=True))
        return ratio(f"throughput kept: {name}", these, those, **target)

    figures = [
        await kept("nothing wrong (the control)", control, healthy, rounds),
        await kept("candidate slow", slow, healthy, rounds, at_least=0.9),
        await kept("evaluator dead", dead, healthy, rounds, at_least=0.9),
    ]
    # The broker is frozen once the proxy has connected to it and sent samples.
    await wrk(frozen, 1)
    broker.freeze()
    rig.callback(broker.thaw)
    return [
        *figures,
        await kept("broker frozen", frozen, healthy, rounds, at_least=0.9),
        await kept("nginx mirror, slow target", slow_mirror, mirror, 2),
    ]
