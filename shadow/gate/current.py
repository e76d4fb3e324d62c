"""Picks each candidate's running comparison from those that are stored."""

from collections.abc import Sequence

from shadow.config import Config
from shadow.storage.comparisons import Comparison


def current_comparisons(
    stored: Sequence[Comparison], config: Config, live_versions: Sequence[str]
) -> dict[str, Comparison | None]:
    """Returns each candidate's comparison, if it has one. `live_versions` are the proxies', newest first."""
    # While a release of production rolls through the proxies, the config says which version is meant.
    production = {config.production.version} & set(live_versions) or set(live_versions[:1])
    configured = {candidate.name: candidate for candidate in config.candidates}
    current: dict[str, Comparison | None] = dict.fromkeys(configured)
    # Without a config, Shadow was started by flags, and only the store knows its candidates.
    by_flags = not (configured or config.production.url or config.ingest)
    for comparison in stored:
        if comparison.log:
            continue
        if comparison.suite is not None or (production and comparison.production_version not in production):
            continue
        listed = (
            comparison.is_of(configured[comparison.candidate])
            if comparison.candidate in configured
            else by_flags
        )
        if listed and current.get(comparison.candidate) is None:
            current[comparison.candidate] = comparison
    return current
