"""A fitted model, as plain arrays. It predicts the scaled change of each of its channels:

    Δ = L [φ; 1] + N [φ̄; 1; tanh(H [φ̄; 1])]

φ is the features, and φ̄ is φ held within the box that the samples filled. So beyond the samples
the model goes on linearly, and invents nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from dhpctl.arrays import Array, Indices
from dhpctl.config.schema import Scenario
from dhpctl.identification.samples import Frame, Samples, Structure


class Fit(NamedTuple):
    """`readout` gives every observation from the channels; it is used for those in `outputs`."""

    channels: Indices
    memory: Indices  # the rest of the structure
    linear: Array
    box: Array
    hidden: Array
    neural: Array
    outputs: Indices
    readout: Array
    error: Array  # each channel's typical error on held-out rows
    movement: Array  # and its typical change in a period
    visited: Array  # each channel's span, but for the outermost few samples
    evidence: Array  # each action's effect, in standard errors

    @property
    def structure(self) -> Structure:
        """What the model remembers."""
        return Structure(tuple(self.channels.tolist()), *self.memory.tolist())

    def change(self, frame: Frame, causes: Any, maths: Any = np) -> Any:
        """Return Δ for each row of `causes`. `maths` is NumPy or CasADi."""
        stack = np.column_stack if maths is np else maths.hcat
        features, one = stack(frame.features(self.structure, causes, maths)), 0 * causes[:, :1] + 1
        change = stack([features, one]) @ self.linear
        if not self.hidden.size:
            return change
        held = maths.fmin(maths.fmax(features, self.box[:1]), self.box[1:])
        units = maths.tanh(stack([held, one]) @ self.hidden)
        return change + stack([held, one, units]) @ self.neural

    def described(self, scenario: Scenario, frame: Frame) -> dict[str, Any]:
        """Return the structure, and the held-out errors in the observations' units."""
        structure, names = self.structure, [scenario.measured[i] for i in self.channels]
        errors = (self.error * frame.scale[self.channels]).tolist()
        return {
            "lags": structure.lags,
            "action_lags": structure.action_lags,
            "delay": scenario.delay + structure.delay,
            "window": structure.window,
            "units": self.hidden.shape[1],
            "error": dict(zip(names, errors, strict=True)),
        }

    def errors(self, frame: Frame, samples: Samples) -> Array:
        """Return the error of each row's observations, NaN where the model says nothing."""
        rows, causes, changes = frame.table(samples, self.structure)
        errors, shape = changes - self.change(frame, causes), (len(samples.run), frame.observations)
        return placed(shape, self.structure, rows, errors, self.linear)


def placed(
    shape: tuple[int, ...], structure: Structure, rows: Indices, errors: Array, linear: Array
) -> Array:
    """Return a table's errors by row and observation, and NaN elsewhere.

    With a window, they become those of a filter that believes each reading only in part, as the
    controller's will. Otherwise the last reading's noise would count against the model.
    """
    if structure.window > 1:
        n, errors = errors.shape[1], errors.copy()
        carried = (np.eye(n) + linear[:n]) * (structure.window - 1) / (structure.window + 1)
        for index in np.flatnonzero(np.diff(rows) == 1).tolist():
            errors[index + 1] += np.clip(errors[index], -1, 1) @ carried
    whole = np.full(shape, np.nan)
    whole[np.ix_(rows, np.array(structure.channels))] = errors
    return whole
