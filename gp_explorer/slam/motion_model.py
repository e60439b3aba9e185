"""The default motion model: planar increments with drift, and noise that grows with the motion."""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.geometry import compose, from_complex, to_complex
from gp_explorer.slam.settings import OdometrySettings

_TURN_SLIP = 0.005  # m per √rad: turning on the spot shifts a robot a little
_LEAST_NOISE = 1e-3  # m and rad


def step_deviations(steps: Array, settings: OdometrySettings) -> Array:
    """The noise (..., 3) of odometry steps (..., 3), in the robot's axes."""
    distance, turn = np.abs(to_complex(steps))[..., None], np.abs(steps[..., 2:])
    from_travel = np.square([settings.along, settings.across, settings.heading])
    from_turning = np.square([_TURN_SLIP, _TURN_SLIP, settings.turn])
    return np.sqrt(distance * from_travel + turn * from_turning + _LEAST_NOISE**2)


def signed_distance(steps: Array) -> Array:
    """Negative when reversing, where unequal wheels turn the robot the other way."""
    return np.copysign(np.abs(to_complex(steps)), steps[..., 0])


def corrected_steps(steps: Array, motion: Array) -> Array:
    """Steps (..., 3) without the systematic errors (..., 5) of `calibration.MOTION`."""
    extra_turn = motion[..., 0] * signed_distance(steps) + motion[..., 1] * steps[..., 2]
    shift = to_complex(steps) * (1 + motion[..., 2]) * np.exp(0.5j * extra_turn)
    return from_complex(shift, steps[..., 2] + extra_turn)


def move(poses: Array, step: Array, duration: float, motion: Array, noise: Array) -> Array:
    """Where poses (..., 3) end up after one odometry step, given a draw of its noise."""
    moved = compose(poses, corrected_steps(step, motion) + noise)
    moved[..., :2] += motion[..., 3:] * duration
    return moved
