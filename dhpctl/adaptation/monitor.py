"""Watching a filter's innovations: how noisy the plant is, and whether it has changed.

Noise jumps about from one period to the next; a model's error persists. So the noise's size comes
from differences of innovations, its split between sensors and process from their correlation,
and a change from their sum: by Page's CUSUM test if sudden, and by a long mean if slight.
"""

import math
from typing import NamedTuple

import numpy as np

from dhpctl.arrays import Array
from dhpctl.native.kernels import inline

#: An innovation of more standard deviations than this is a knock or a glitch, and teaches nothing.
SURPRISE = 8.0
#: CUSUM's allowance each period and its threshold. One surprise is not a change; two alike are.
ALLOWANCE, THRESHOLD = 0.7, 14.0
#: The long mean's memory in periods, and its threshold.
MEMORY, OFFSET = 200.0, 0.3
#: Noise is taken to be this much larger than it measures: assuming too little does far more harm.
CAUTION = 1.3
#: Process noise is lowered until innovations are this correlated: it blunts the tests.
LEAN = 0.08
#: Noise beyond this share of a half-range is taken for a broken sensor.
DEAFENING = 0.2
#: Periods spent measuring noise before any change is declared.
WARM_UP = 8

NOISE, SHAKE, FLOOR, QUANTUM, READING, INNOVATION, RISE, FALL, AGE, MEAN, ROUGH = range(11)


class Monitor(NamedTuple):
    """A row of `channels` for each observation, in half-ranges, with the columns named above.

    NOISE is the sensor's standard deviation and SHAKE is the process noise's as a multiple of
    that. FLOOR is more process noise: it starts at ROUGH after a change, and fades as the model
    proves exact. QUANTUM is the smallest change yet seen. READING and INNOVATION are the last.
    RISE and FALL are CUSUM's sums, AGE is the periods since both were zero, and MEAN is the long
    mean.
    """

    channels: Array
    least: float  # sensor noise
    literal: (
        bool  # the model was fitted to readings, noise and all, so its errors are the process's
    )
    periods: Array  # watched so far


def monitor(rough: Array, least: float, literal: bool) -> Monitor:
    """Return a monitor that expects noise of both kinds, of 1% of each half-range."""
    channels = np.zeros((len(rough), 11))
    channels[:, ROUGH] = rough
    channels[:, [NOISE, SHAKE, QUANTUM]] = 0.01, 1, 1
    return Monitor(channels, least, literal, np.zeros(1))


@inline
def _variance(m: Monitor, i: int) -> float:
    """Return the square of NOISE. A rounded reading at rest only looks noiseless."""
    quantum = m.channels[i, QUANTUM]
    return float(max(m.channels[i, NOISE], quantum / 2 if quantum < 0.05 else 0.0) ** 2)


@inline
def sensor_variance(m: Monitor, i: int) -> float:
    """Return observation `i`'s noise variance."""
    return _variance(m, i) * (0.01 if m.literal else 1)


@inline
def process_variance(m: Monitor, i: int) -> float:
    """Return the variance that the process adds to observation `i` each period."""
    own = _variance(m, i) if m.literal else (m.channels[i, NOISE] * m.channels[i, SHAKE]) ** 2
    return float(own + m.channels[i, FLOOR] ** 2)


@inline
def watch(m: Monitor, i: int, reading: float, innovation: float, expected: float) -> bool:
    """Take in one innovation and its `expected` variance, and return whether they show a change."""
    channel = m.channels[i]
    if 0 < abs(reading - channel[READING]) < channel[QUANTUM]:
        channel[QUANTUM] = abs(reading - channel[READING])
    z, last = min(max(innovation / math.sqrt(expected), -SURPRISE), SURPRISE), channel[INNOVATION]
    pace = max(3 / (m.periods[0] + 12), 0.02)
    # The mean size of a normal difference is 2/√π standard deviations.
    jitter = abs(z - last) * CAUTION * math.sqrt(math.pi) / 2
    explained = min((channel[NOISE] ** 2 + process_variance(m, i)) / expected + 0.1, 1)
    growth = 2.0 if abs(z) == SURPRISE else math.exp(pace * explained * min(jitter - 1, 2))
    channel[NOISE] = min(max(channel[NOISE] * growth, m.least), 1)
    correlation = min(max((z - channel[MEAN]) * (last - channel[MEAN]), -2), 2)
    channel[SHAKE] = min(
        max(channel[SHAKE] * math.exp(1.5 * pace * (correlation - LEAN)), 0.003), 3
    )
    channel[FLOOR] *= 0.98 if abs(z) < 0.05 else 0.9995
    channel[READING], channel[INNOVATION] = reading, z
    channel[RISE] = max(channel[RISE] + z - ALLOWANCE, 0)
    channel[FALL] = max(channel[FALL] - z - ALLOWANCE, 0)
    channel[AGE] = channel[AGE] + 1 if max(channel[RISE], channel[FALL]) else 0
    channel[MEAN] += (z - channel[MEAN]) / MEMORY
    alarming = max(channel[RISE], channel[FALL]) > THRESHOLD or abs(channel[MEAN]) > OFFSET
    return bool(alarming and m.periods[0] >= WARM_UP)


@inline
def deafened(m: Monitor) -> bool:
    """Return whether a sensor is too noisy to learn from, or to be worth smoothing."""
    for i in range(len(m.channels)):  # noqa: SIM110 (numba has no generators)
        if m.channels[i, NOISE] > DEAFENING:
            return True
    return False


@inline
def stillness(m: Monitor) -> float:
    """Return how near its targets, in half-ranges, a plant counts as at rest. Noise moves it."""
    noise = 0.0
    for i in range(len(m.channels)):
        noise = max(noise, m.channels[i, NOISE])
    return min(max(5 * noise, 0.03), 0.2)


@inline
def fade(m: Monitor) -> None:
    """Let FLOOR fade at rest. There are no gains to guard there, and it slows the offsets."""
    for i in range(len(m.channels)):
        m.channels[i, FLOOR] *= 0.995


@inline
def calm(m: Monitor) -> bool:
    """Return whether no change is even suspected."""
    for i in range(len(m.channels)):
        if max(m.channels[i, RISE], m.channels[i, FALL]) > THRESHOLD / 5:
            return False
    return True


@inline
def acknowledge(m: Monitor) -> int:
    """Begin the tests afresh, and return how many periods ago the change seems to have begun."""
    age = 0.0
    for i in range(len(m.channels)):
        channel = m.channels[i]
        if max(channel[RISE], channel[FALL]) > THRESHOLD:
            age = max(age, channel[AGE])
        channel[FLOOR] = max(channel[FLOOR], channel[ROUGH] - channel[NOISE])
        channel[RISE] = channel[FALL] = channel[AGE] = channel[MEAN] = 0
    return int(age)
