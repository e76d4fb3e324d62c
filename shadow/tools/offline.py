"""The replay listeners of a command that has its recordings at hand, with no queue and no store."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from sampler import Scrubber
from shadow.config import Config
from shadow.core.errors import UserError
from shadow.tools.listener import Listener
from shadow.tools.replays import InMemory, Replays


def moved(config: Config, flags: Sequence[str]) -> Config:
    """With each `--listen NAME=HOST:PORT` in place of a `replay_listen`. Raises UserError."""
    tools = {tool.name: tool for tool in config.tools}
    for flag in flags:
        name, _, address = flag.partition("=")
        try:
            tools[name] = tools[name].model_validate({**dict(tools[name]), "replay_listen": address})
        except (KeyError, ValueError):
            raise UserError(
                f"--listen {flag}: write a name from [[tools]], like shop=127.0.0.1:7003."
            ) from None
    return config.model_copy(update={"tools": tuple(tools.values())})


@asynccontextmanager
async def listening(config: Config) -> AsyncIterator[Replays | None]:
    """None without `[[tools]]`. Raises UserError if an address is taken."""
    replays, scrubber = InMemory(), Scrubber(config.sampling.secret_names)
    async with AsyncExitStack() as stack:
        for tool in config.tools:
            try:
                await stack.enter_async_context(Listener(tool, replays, scrubber).listening())
            except UserError as error:
                raise UserError(
                    f"{error} Beside a running Shadow, add --listen {tool.name}=HOST:PORT."
                ) from None
        yield replays if config.tools else None
