"""A first scenario for a plant, from what its tool declares and from a few random runs."""

import math
from typing import Any

import numpy as np

from dhpctl.arrays import Array
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.backend import Backend, Signal

PROBES, HOLD = 2000, 10
#: The period of a plant that has none of its own, in seconds.
PERIOD = 0.1


def draft(backend: Backend, source: str) -> tuple[dict[str, Any], list[str]]:
    """Return a scenario with a learned model, and what in it is only a guess."""
    if not (backend.inputs and backend.outputs):
        raise InputError(f"{source} needs at least one real input and one real output.")
    period, guesses = backend.period or PERIOD, ["the weights and targets", "the safe actions"]
    backend.fit(period, None)
    guesses += ["the period"] * (backend.period is None)
    guesses += [f"the limits of {k}" for k, each in backend.inputs.items() if not _bounded(each)]
    limits = {name: _limits(each) for name, each in backend.inputs.items()}
    seen, names, signals = _probed(backend, limits), list(backend.outputs), dict[str, Any]()
    observations, pairs = {}, _angles(seen)
    for index, (name, signal) in enumerate(backend.outputs.items()):
        if index in pairs:
            sine, label = pairs[index], f"angle_{name}"
            reach = min(_round(np.abs(np.arctan2(seen[:, sine], seen[:, index])).max()), 3.1416)
            reach = 3.1416 if reach > 3 else reach
            observations[label] = _observation(Signal(-reach, reach)) | {"wraps": True}
            signals[label] = [_plain(name), _plain(names[sine])]
        elif index not in pairs.values() and np.ptp(seen[:, index]) > 0:
            if not _bounded(signal):
                signal = _spanned(signal, seen[:, index])
                guesses += ["the ranges"] * ("the ranges" not in guesses)
            observations[label := _label("y", name)] = _observation(signal)
            signals |= {label: _plain(name)} if label != name else {}
    actions = {}
    for name, signal in backend.inputs.items():
        safe = min(max(signal.rest, limits[name][0]), limits[name][1])
        actions[label := _label("u", name)] = {"limits": limits[name], "safe": safe} | _unit(signal)
        signals |= {label: _plain(name)} if label != name else {}
    scenario = {"period": float(period), "clock": "lockstep", "duration": _round(2000 * period)}
    plant = {"source": source} | ({"signals": signals} if signals else {})
    parts = {"observations": observations, "actions": actions, "model": "learned", "plant": plant}
    return scenario | parts, guesses


def _probed(backend: Backend, limits: dict[str, list[float]]) -> Array:
    """Return the outputs under random steps."""
    rng, seen, ended = np.random.default_rng(0), [], True
    for count in range(PROBES):
        if ended:
            backend.reset(count, {}, {})
        if ended or count % HOLD == 0:
            inputs = {name: rng.uniform(low, high) for name, (low, high) in limits.items()}
        seen.append(backend.read(list(backend.outputs)))
        ended = bool(backend.advance(inputs, {})) or count % 200 == 199
    return np.array([row for row in seen if math.isfinite(sum(row))])


def _angles(seen: Array) -> dict[int, int]:
    """Return the sine's column for each cosine's. That is the one near 1, or else the first."""
    pairs: dict[int, int] = {}
    for first in range(seen.shape[1]):
        for second in range(first + 1, seen.shape[1]):
            both = seen[:, [first, second]]
            if np.allclose((both**2).sum(axis=1), 1, atol=1e-4) and np.ptp(both, axis=0).all():
                swapped = np.median(both[:, 1]) > 0.7
                pairs[second if swapped else first] = first if swapped else second
    return pairs


def _bounded(signal: Signal) -> bool:
    return max(abs(signal.low), abs(signal.high)) < 1e30


def _limits(signal: Signal) -> list[float]:
    size = max(abs(signal.rest), 1)
    low = signal.low if signal.low > -1e30 else min(signal.rest, signal.high) - size
    return [
        _round(low, 6),
        _round(signal.high if signal.high < 1e30 else max(signal.rest, low) + size, 6),
    ]


def _spanned(signal: Signal, values: Array) -> Signal:
    low, high = np.quantile(values, [0.02, 0.98]).tolist()
    if high - low < 0.01 * np.ptp(values):
        low, high = values.min(), values.max()
    if low < 0 < high:
        low, high = -max(-low, high), max(-low, high)
    digits = 2 + max(int(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
    return signal._replace(low=_round(low, digits), high=_round(high, digits))


def _observation(signal: Signal) -> dict[str, Any]:
    low, high = _round(signal.low, 6), _round(signal.high, 6)
    target = {} if low < 0 < high else {"target": _round((low + high) / 2, 6)}
    return {"range": [low, high], "weight": _round(4 / (high - low) ** 2), **target} | _unit(signal)


def _unit(signal: Signal) -> dict[str, Any]:
    return {"unit": signal.unit} if signal.unit else {}


def _label(letter: str, name: str) -> str:
    return letter + name if name.isdecimal() else name.replace(".", "_")


def _plain(name: str) -> int | str:
    return int(name) if name.isdecimal() else name


def _round(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")
