"""What training found, in figures and in words."""

from collections.abc import Sequence
from typing import NamedTuple


class Training(NamedTuple):
    """How the best actor does on the model, from starts drawn over the ranges.

    `reached` and `crossed` are the shares of starts from which it reaches the targets, and from
    which it crosses a limit or diverges. `hardest` is the nearest start that it does not recover.
    `curve` has a row for each actor tried: the updates, about the share of cost that it saves over
    the first, which is the linear law unless training was resumed, and the share of starts reached.
    """

    works: bool
    updates: int
    cpu_seconds: float
    reached: float
    crossed: float
    hardest: dict[str, float] | None
    curve: Sequence[Sequence[float]] = ()

    def __str__(self) -> str:
        effort = f"{self.updates:,} updates ({self.cpu_seconds:.1f} CPU s)"
        if self.hardest is None:
            return (
                f"Trained in {effort}. On the model it reaches the targets from every start tried."
            )
        start = ", ".join(f"{name} {value:.3g}" for name, value in self.hardest.items())
        share = f"reaches the targets from {min(self.reached, 0.99):.0%} of starts over the ranges"
        if self.works:
            return (
                f"Trained in {effort}. On the model it {share}. The rest may be beyond any "
                f"controller; the nearest is {start}."
            )
        return (
            f"No controller that works on the model was found in {effort}. The best {share}, "
            f"and not from {start}. Check that the actions can steer every weighted observation, "
            "then widen their limits, shorten the period or narrow the ranges."
        )
