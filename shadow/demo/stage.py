"""Sets up the example agents and judges, and a real `shadow run` between them."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template

from aiohttp import web

from shadow.core.listening import listening
from shadow.demo.agents import agent_app
from shadow.demo.customers import PRICES
from shadow.demo.judge import PERSONALITIES, judge_app
from shadow.demo.shop import shop_app

CANDIDATES = ("defective", "sound")
_AGENT_COMMAND = (sys.executable, "-P", "-m", "shadow.demo.candidate")


@dataclass(frozen=True, slots=True)
class Stage:
    """A running demo: its files, the URLs of its servers, and the `shadow run` process."""

    config: Path
    log: Path
    proxy: str
    server: str
    shop: str
    # Once this is set, production misquotes when refunds arrive.
    slump: asyncio.Event
    shadow: asyncio.subprocess.Process


@asynccontextmanager
async def set_stage(folder: Path, judges: Sequence[str], sealed: bool) -> AsyncIterator[Stage]:
    """Starts the shop, the agents and `shadow run`, and stops them when the block ends.

    The config and data go in `folder`. `judges` names real models; if it is empty, scripted judges are used.
    If the candidates are `sealed`, Shadow starts them. Otherwise this process serves them.
    """
    async with AsyncExitStack() as stack:

        async def serve(app: web.Application) -> str:
            return await stack.enter_async_context(listening(app, "127.0.0.1:0", "demo"))

        slump = asyncio.Event()
        with _reserved("proxy", "admin", "server", "record", "replay") as addresses:
            addresses["shop"] = await serve(shop_app())
            production = agent_app("production", f"http://{addresses['record']}", think=True, slump=slump)
            addresses["production"] = await serve(production)
            candidates, tools = {}, f"http://{addresses['replay']}"
            for kind in CANDIDATES:
                if sealed:
                    candidates[kind] = _keys(command=[*_AGENT_COMMAND, kind, tools])
                else:
                    url = await serve(agent_app(kind, tools, think=True))
                    candidates[kind] = _keys(url=url, side_effects="none")
            panel = _real_judges(judges) if judges else _scripted_judges(await serve(judge_app()))
        template = Template(files("shadow.demo").joinpath("shadow.toml").read_text())
        config, log = folder / "shadow.toml", folder / "shadow.log"
        config.write_text(
            template.substitute(addresses | candidates, data_dir=json.dumps(str(folder / "data")))
            + _prices()
            + panel
        )

        # The user's own settings must not reach the demo, nor its results their store.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SHADOW_")}
        shadow = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "shadow", "run", "--config", config),
            env=environment | {"SCRIPTED_JUDGE_KEY": "none"},
            stderr=stack.enter_context(log.open("w")),
        )
        try:
            yield Stage(
                config,
                log,
                f"http://{addresses['proxy']}",
                f"http://{addresses['server']}",
                addresses["shop"],
                slump,
                shadow,
            )
        finally:
            with suppress(ProcessLookupError):
                shadow.terminate()
            await shadow.wait()


@contextmanager
def _reserved(*names: str) -> Iterator[dict[str, str]]:
    """Yields a loopback address for each name. It holds the ports until the block ends, then frees them."""
    with ExitStack() as held:
        probes = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        yield {name: f"127.0.0.1:{probe.getsockname()[1]}" for name, probe in probes.items()}


def _table(header: str, **values: object) -> str:
    """Writes one TOML table."""
    return f"\n{header}\n{_keys(**values)}\n"


def _keys(**values: object) -> str:
    return "\n".join(f"{key} = {json.dumps(value)}" for key, value in values.items())


def _prices() -> str:
    return "".join(
        _table(f"[prices.{name}]", input=price.input, output=price.output) for name, price in PRICES.items()
    )


def _real_judges(models: Sequence[str]) -> str:
    return "".join(_table("[[judges]]", model=model) for model in models) + _table("[budget]", dollars=25)


def _scripted_judges(url: str) -> str:
    common = {
        "api_base": f"{url}/v1",
        "api_key_env": "SCRIPTED_JUDGE_KEY",
        "input_price": 0,
        "output_price": 0,
    }
    return "".join(
        _table("[[judges]]", model=f"openai/{name}", name=name, scripted=True, **common)
        for name in PERSONALITIES
    )
