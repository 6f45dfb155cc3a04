"""Where each value of a scenario came from, so that an error can point at it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from dhpctl.errors import InputError

Key = tuple[str | int, ...]

#: Where the scenarios that come with dhpctl are.
SHIPPED = Path(__file__).parent / "scenarios"


@dataclass
class Origin:
    """A scenario's file, the line of each key in it, and the keys that were overridden."""

    name: str = "scenario"
    folder: Path = field(default_factory=Path)
    lines: dict[Key, int] = field(default_factory=dict)
    overridden: list[Key] = field(default_factory=list)

    def error(self, key: Key, message: str) -> InputError:
        """Return an error placed at `key`, or at the nearest enclosing key that was written."""
        dotted = ".".join(map(str, key))
        parts = (self.name + self._place(key), dotted, message)
        return InputError(": ".join(part for part in parts if part))

    def _place(self, key: Key) -> str:
        for length in range(len(key), 0, -1):
            if any(key[:length] == changed[:length] for changed in self.overridden) and (
                key[:length] in self.overridden or key[:length] not in self.lines
            ):
                return ", --set"
            if key[:length] in self.lines:
                return f", line {self.lines[key[:length]]}"
        return ""


def suggest(word: object, choices: Iterable[str]) -> str:
    """Return the cure for a word that is not one of `choices`."""
    choices = list(choices)
    if close := get_close_matches(str(word).lower(), choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."
