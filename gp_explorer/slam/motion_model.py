"""The default motion model: planar increments with drift, and noise that grows with the motion."""

import math

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.geometry import compose, from_complex, to_complex
from gp_explorer.slam.settings import OdometrySettings

_TURN_SLIP = 0.005  # m per √rad: turning on the spot shifts a robot a little
_LEAST_NOISE = 1e-3  # m and rad


def step_deviation(step: Array, duration: float, settings: OdometrySettings) -> Array:
    """The noise (3,) of an odometry step (3,), in the robot's axes."""
    per_root_unit = [
        [settings.along, settings.across, settings.heading],
        [_TURN_SLIP, _TURN_SLIP, settings.turn],
        [settings.position_walk, settings.position_walk, settings.heading_walk],
    ]
    amounts = np.array([math.hypot(step[0], step[1]), abs(step[2]), duration])
    return np.sqrt(amounts @ np.square(per_root_unit) + _LEAST_NOISE**2)


def turn_causes(steps: Array, durations: Array) -> Array:
    """What the drift, the turn scale and the gyro bias each multiply, (..., 3).

    Distance counts as negative in reverse, where unequal wheels turn the robot the other way.
    """
    distance = np.copysign(np.abs(to_complex(steps)), steps[..., 0])
    return np.stack([distance, steps[..., 2], durations], axis=-1)


def corrected_steps(steps: Array, durations: Array, motion: Array) -> Array:
    """Steps (..., 3) mended by the systematic errors (..., 6) of `calibration.MOTION`."""
    extra_turn = (motion[..., :3] * turn_causes(steps, durations)).sum(axis=-1)
    shift = to_complex(steps) * (1 + motion[..., 3]) * np.exp(0.5j * extra_turn)
    return from_complex(shift, steps[..., 2] + extra_turn)


def move(poses: Array, step: Array, duration: Array, motion: Array, noise: Array) -> Array:
    """Where poses (..., 3) end up after one odometry step, given a draw of its noise."""
    moved = compose(poses, corrected_steps(step, duration, motion) + noise)
    moved[..., :2] += motion[..., 4:] * duration
    return moved
