"""A measured figure beside its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)


def show(figure: Figure) -> None:
    bounds = {"at most": figure.at_most, "at least": figure.at_least}
    target = "".join(f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None)
    value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    print(f"{figure.name:52}{value:>9} {figure.unit:3} {target}{'  MISSED' * figure.missed}", flush=True)
