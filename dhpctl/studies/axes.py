"""Which settings a sweep tries: every point of a grid, times random samples."""

import itertools
import math
from contextlib import suppress
from typing import Any

import numpy as np

from dhpctl.config.loader import parse_overrides
from dhpctl.errors import InputError

MAX_TRIALS = 1_000_000


def settings(
    grids: list[str], randoms: list[str], samples: int, seeds: int
) -> list[dict[str, Any]]:
    """Return overrides from `key=a,b,c` grids, and `key=low:high` or `key=log:low:high` ranges."""
    grid, ranges = dict(map(_values, grids)), dict(map(_range, randoms))
    if len(grid | ranges) < len(grids + randoms) or "seed" in grid | ranges:
        raise InputError("give each key once, and leave `seed` to --seeds.")
    samples = samples if ranges else 1
    if math.prod([samples, seeds, *map(len, grid.values())]) > MAX_TRIALS:
        raise InputError(f"a sweep may have {MAX_TRIALS:,} trials at most. Split it.")
    shares = np.random.default_rng(0).random((samples, len(ranges))).tolist()
    drawn = [
        {key: _at(share, *ends) for (key, ends), share in zip(ranges.items(), row, strict=True)}
        for row in shares
    ]
    points = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
    return [point | sample for point in points for sample in drawn]


def _values(text: str) -> tuple[str, list[Any]]:
    key, equals, values = text.partition("=")
    listed = equals and parse_overrides([f"{key}=[{values}]"])[key.strip()]
    if not listed:
        raise InputError(f"--grid {text}: write it as dotted.key=first,second,third.")
    return key.strip(), [each for index, each in enumerate(listed) if each not in listed[:index]]


def _range(text: str) -> tuple[str, tuple[str, float, float]]:
    key, _, span = text.partition("=")
    *kind, first, last = ["", "", *span.split(":")]
    with suppress(ValueError):
        scale, low, high = "".join(kind), float(first), float(last)
        if (
            scale in ("", "log", "int")
            and (0 if scale == "log" else -math.inf) < low < high < math.inf
            and (scale != "int" or math.ceil(low) <= high)
        ):
            return key.strip(), (scale, low, high)
    raise InputError(
        f"--random {text}: write key=low:high, key=int:low:high, or for a low above 0 "
        "key=log:low:high."
    )


def _at(share: float, scale: str, low: float, high: float) -> float:
    if scale == "int":
        return math.ceil(low) + int(share * (math.floor(high) - math.ceil(low) + 1))
    value = low * (high / low) ** share if scale == "log" else low + share * (high - low)
    return float(f"{value:.6g}")
