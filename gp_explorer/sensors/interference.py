"""Whether the motors disturb the sensor: parked readings against driving ones."""

from dataclasses import dataclass

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError

TOLERABLE_OFFSET = 1.0  # µT, about the anomalies of a quiet hall
TOLERABLE_NOISE = 0.5  # µT
_PARKED_TIME = 1.0  # s
_SETTLING_TIME = 0.3  # s: the motors draw current before the wheels report motion
_MAX_START_TIME = 20.0  # s in which a start must cover `_REACH`
_METRES_PER_RADIAN = 0.5  # of progress, which counts turning as travel
_CREEP = 0.003  # m of progress in `_PARKED_TIME` that is still parked
_REACH = 0.2  # m of progress, over which the field is still nearly a straight line


@dataclass(frozen=True)
class Interference:
    offset: Array  # (3,) µT, driving minus parked
    uncertainty: float  # µT, of the offset's size
    parked_noise: float  # µT, deviation of a component
    driving_noise: float
    transitions: int  # starts and stops compared

    @property
    def disturbed(self) -> bool:
        shifted = np.linalg.norm(self.offset) > max(TOLERABLE_OFFSET, 2 * self.uncertainty)
        return bool(shifted or self.driving_noise > max(TOLERABLE_NOISE, 3 * self.parked_noise))

    def describe(self) -> str:
        verdict = (
            "The motors disturb the sensor, and no calibration can remove that: mount it higher, "
            "away from the motors and their cables."
            if self.disturbed
            else "No motor interference stands out."
        )
        return (
            f"Over {self.transitions} starts and stops, driving shifts the reading by "
            f"{np.linalg.norm(self.offset):.2f} ± {self.uncertainty:.2f} µT; the noise is "
            f"{self.parked_noise:.2f} µT parked and {self.driving_noise:.2f} µT driving. {verdict}"
        )


def check_interference(times: Array, odometry: Array, readings: Array) -> Interference:
    """Compare the two sides of each start and stop in a log.

    The field itself changes as the robot moves off, so the driving readings are extrapolated back
    to the parking place. What remains is the motors' doing.
    """
    valid = np.isfinite(readings).all(axis=1)
    times, odometry, readings = times[valid], odometry[valid], readings[valid]
    times = np.cumsum(np.maximum(np.diff(times, prepend=times[:1]), 0))  # over clock jumps
    places = np.column_stack([odometry[:, :2], _METRES_PER_RADIAN * np.unwrap(odometry[:, 2])])
    found = _starts(times, places, readings)
    found += _starts(-times[::-1], places[::-1], readings[::-1])  # a stop, played backwards
    if not found:
        raise GpExplorerError(
            "the interference check found no start or stop: park for three seconds, drive half "
            "a metre slowly, and repeat that a few times"
        )
    offsets, errors, parked, driving = map(np.array, zip(*found, strict=True))
    offset = np.median(offsets, axis=0)
    scatter = np.median(np.linalg.norm(offsets - offset, axis=1))
    uncertainty = max(scatter, np.median(errors)) / np.sqrt(len(found))
    return Interference(
        offset, float(uncertainty), float(np.median(parked)), float(np.median(driving)), len(found)
    )


def _starts(
    times: Array, places: Array, readings: Array
) -> list[tuple[Array, float, float, float]]:
    """For each start: the step in the reading, its standard error, and the noise on both sides."""
    earlier = np.searchsorted(times, times - _PARKED_TIME, side="right") - 1
    # Net motion, not its sum: the odometry of a parked robot may jitter.
    parked = (earlier >= 0) & (np.linalg.norm(places - places[earlier], axis=1) < _CREEP)
    found = []
    for last in np.flatnonzero(parked[:-1] & ~parked[1:]):
        resting = slice(earlier[last], np.searchsorted(times, times[last] - _SETTLING_TIME))
        ahead = slice(last + 1, np.searchsorted(times, times[last] + _MAX_START_TIME))
        reach = np.linalg.norm(places[ahead] - places[last], axis=1)
        rows = int(np.argmax(reach > _REACH)) if len(reach) else 0
        reach, drive, rest = reach[:rows], readings[ahead][:rows], readings[resting]
        swayed = np.linalg.norm(places[resting] - places[last], axis=1) > 3 * _CREEP
        if len(rest) < 2 or len(np.unique(reach)) < 4 or parked[ahead][:rows].any() or swayed.any():
            continue
        design = np.vander(reach, 3 if len(np.unique(reach)) >= 8 else 2, increasing=True)
        solver = np.linalg.pinv(design)
        misfit = drive - design @ solver @ drive
        noise = float(np.sqrt(np.sum(misfit**2) / (3 * (len(design) - design.shape[1]))))
        step = solver[0] @ drive - np.median(rest, axis=0)
        rest_noise = float(np.sqrt(np.var(rest, axis=0, ddof=1).mean()))
        found.append((step, noise * float(np.sqrt(3 * solver[0] @ solver[0])), rest_noise, noise))
    return found
