"""Hard and soft iron from a spin on the floor or a tumble in the hand.

A sensor that turns in a steady field reads points of a circle or a sphere. Hard iron shifts that
shape, and soft iron stretches it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.sensors.calibration import Calibration

MIN_READINGS = 20
_MAX_POINTS = 2000
_MIN_RADIUS = {2: 5.0, 3: 15.0}  # µT by dimension: a smaller shape is noise, or an anomaly
_MIN_COVERAGE = {2: 0.8, 3: 0.6}
_MAX_MISFIT = 0.06  # of the radius, beyond the sensor's own noise
_MAX_STRETCH = 2.0  # longest axis over shortest
_FLATNESS = 0.2  # thickness over width, below which the readings lie in a plane
_MAX_TILT = np.radians(10)  # up to here, a spin is taken to be about one of the sensor's axes
_SECTORS, _CELLS = 18, 24  # of the circle and the sphere, for the coverage


@dataclass(frozen=True)
class CalibrationFit:
    calibration: Calibration
    spin_axis: Array | None  # (3,) in the sensor's axes; None for a tumble
    readings: int
    coverage: float  # share of the directions that were seen
    radius: float  # µT: the field's strength, or for a spin its horizontal part
    residual: float  # µT, RMS distance from the circle or sphere, outliers apart
    residual_before: float

    def report(self) -> dict[str, Any]:
        """The figures that go into the calibration file."""
        return {
            "motion": "tumble" if self.spin_axis is None else "planar spin",
            "readings": self.readings,
            "coverage": round(self.coverage, 3),
            "field": round(self.radius, 3),
            "residual": round(self.residual, 3),
            "residual_uncalibrated": round(self.residual_before, 3),
        }

    def describe(self) -> str:
        gains = np.linalg.svd(self.calibration.soft_iron, compute_uv=False)
        offset = ", ".join(f"{value + 0:.2f}" for value in self.calibration.hard_iron.round(2))
        text = (
            f"{self.report()['motion']} of {self.readings} readings: coverage {self.coverage:.0%}, "
            f"residual {self.residual:.2f} µT ({self.residual_before:.2f} µT uncalibrated) in a "
            f"field of {self.radius:.1f} µT; hard iron ({offset}) µT, "
            f"soft iron {gains.max() / gains.min() - 1:.1%}."
        )
        if self.spin_axis is None:
            return text
        name = "xyz"[int(np.argmax(np.abs(self.spin_axis)))]
        return (
            f"{text} A planar spin cannot see the offset or the gain along its axis, so {name} "
            "is not calibrated. Mapping on a level floor does not need it."
        )


def fit_calibration(readings: Array, odometry: Array | None = None) -> CalibrationFit:
    """Fit uncalibrated readings (n, 3) in µT, or refuse a motion that cannot determine it.

    Passing a piece of steel draws a loop too. Odometry (N, 3), where there is any, tells it apart.
    """
    readings = readings[np.isfinite(readings).all(axis=1)]
    if len(readings) < MIN_READINGS:
        raise GpExplorerError(
            f"a calibration needs at least {MIN_READINGS} valid readings, and got {len(readings)}"
        )
    points, noise = _spread_evenly(readings), _noise(readings)
    basis, spin_axis = _subspace(points)
    if spin_axis is not None and odometry is not None and len(odometry):
        _check_turn(odometry)
    points = points @ basis
    centre, stretch, radius = _fit_ellipsoid(points, noise)
    corrected = (points - centre) @ stretch
    errors = np.linalg.norm(corrected, axis=1) - radius
    inliers = np.abs(errors) <= 6 * np.median(np.abs(errors)) + 0.01 * radius
    fit = CalibrationFit(
        Calibration(basis @ centre, np.eye(3) + basis @ (stretch - np.eye(len(centre))) @ basis.T),
        spin_axis,
        len(readings),
        _coverage(corrected[inliers]),
        radius,
        float(np.sqrt(np.mean(errors[inliers] ** 2))),
        float(np.std(np.linalg.norm(points[inliers], axis=1))),
    )
    _check(fit, stretch, noise)
    return fit


def _too_little_motion(finding: str) -> GpExplorerError:
    return GpExplorerError(
        f"too little motion to calibrate: {finding}. Turn the robot on the spot through two whole "
        "turns, or tumble it so that each side faces up"
    )


def _check_turn(odometry: Array) -> None:
    """Wheels that stand still say nothing: the robot may have been turned by hand."""
    extent, turn = np.hypot(*np.ptp(odometry[:, :2], axis=0)), np.ptp(np.unwrap(odometry[:, 2]))
    if extent > 0.3 and turn < _MIN_COVERAGE[2] * 2 * np.pi:
        raise _too_little_motion(f"the robot drove, and turned through {np.degrees(turn):.0f}°")


def _spread_evenly(readings: Array) -> Array:
    """Means over a grid, so that a long rest outweighs nothing, and without wild readings."""
    for _ in range(2):  # the second pass sees the motion, however long the rest was
        middle = np.median(readings, axis=0)
        distances = np.linalg.norm(readings - middle, axis=1)
        readings = readings[distances < 200]  # µT: no Earth's field spans more
        cells, index, counts = np.unique(
            np.round(readings / 0.25), axis=0, return_inverse=True, return_counts=True
        )
        sums = np.zeros(cells.shape)
        np.add.at(sums, index.ravel(), readings)
        readings = sums / counts[:, None]
    if len(readings) < MIN_READINGS // 2:
        raise _too_little_motion("the readings hardly change")
    return readings[:: len(readings) // _MAX_POINTS + 1]


def _subspace(points: Array) -> tuple[Array, Array | None]:
    """Axes (3, 2 or 3) of the space that the points span, and the spin's axis if it is a plane."""
    kept = points
    for _ in range(3):  # leave out the tenth that lies farthest from the plane
        middle = kept.mean(axis=0)
        _, axes = np.linalg.eigh(np.cov(kept.T))
        heights = np.abs((points - middle) @ axes[:, 0])
        kept = points[heights <= np.quantile(heights, 0.9)]
    thickness, _, width = np.std(kept @ axes, axis=0)
    if thickness > _FLATNESS * width:
        return np.eye(3), None
    nearest = int(np.argmax(np.abs(axes[:, 0])))
    # An apparent tilt of one degree would move a microtesla of the vertical field into the offset.
    if abs(axes[nearest, 0]) > np.cos(_MAX_TILT):
        return np.delete(np.eye(3), nearest, axis=1), np.eye(3)[nearest]
    return axes[:, 1:], axes[:, 0]


def _fit_ellipsoid(points: Array, noise: float) -> tuple[Array, Array, float]:
    """Centre, symmetric stretch of unit determinant, and radius, by robust geometric distance."""
    size = points.shape[1]
    upper = np.triu_indices(size)
    centre = np.mean(np.quantile(points, [0.05, 0.95], axis=0), axis=0)
    spread = float(np.median(np.linalg.norm(points - centre, axis=1)))
    if spread < _MIN_RADIUS[2] / 2:
        raise _too_little_motion(f"the readings vary by only {spread:.1f} µT")

    def unpack(values: Array) -> tuple[Array, Array, float]:
        logarithm = np.zeros((size, size))
        logarithm[upper] = values[size:]
        gains, axes = np.linalg.eigh(logarithm, UPLO="U")
        stretch = axes * np.exp(gains - gains.mean()) @ axes.T
        return values[:size], stretch, spread * float(np.exp(-gains.mean()))

    def distances(values: Array) -> Array:
        centre, stretch, radius = unpack(values)
        return np.linalg.norm((points - centre) @ stretch, axis=1) - radius

    values = np.concatenate([centre, np.zeros(len(upper[0]))])
    limits = np.concatenate([np.full(size, np.inf), np.full(len(upper[0]), 2.0)])
    outlying = np.clip(2.5 * noise, 0.03 * spread, 0.2 * spread)
    for loss, scale in (("soft_l1", 0.1 * spread), ("cauchy", outlying)):
        values = least_squares(
            distances,
            values,
            bounds=(-limits, limits),
            loss=loss,
            f_scale=scale,
            x_scale="jac",
            max_nfev=50,
        ).x
    return unpack(values)


def _coverage(vectors: Array) -> float:
    """The share of equal sectors of the circle, or of near-equal cells of the sphere, visited."""
    if vectors.shape[1] == 2:
        turns = np.arctan2(vectors[:, 1], vectors[:, 0]) / (2 * np.pi)
        return len(np.unique(np.floor(turns * _SECTORS) % _SECTORS)) / _SECTORS
    heights = (2 * np.arange(_CELLS) + 1) / _CELLS - 1  # a Fibonacci lattice
    ring = np.sqrt(1 - heights**2) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(_CELLS))
    return len(np.unique(np.argmax(vectors @ [ring.real, ring.imag, heights], axis=1))) / _CELLS


def _noise(readings: Array) -> float:
    """Deviation of the white noise, from third differences, which smooth motion hardly enters."""
    return float(np.median(np.abs(np.diff(readings, 3, axis=0))) / (0.6745 * np.sqrt(20)))


def _check(fit: CalibrationFit, stretch: Array, noise: float) -> None:
    needed = _MIN_COVERAGE[len(stretch)]
    if fit.coverage < needed:
        raise _too_little_motion(f"coverage is {fit.coverage:.0%}, and {needed:.0%} is needed")
    allowed = np.hypot(_MAX_MISFIT * fit.radius, min(1.5 * noise, 0.12 * fit.radius))
    small = fit.radius < _MIN_RADIUS[len(stretch)]
    if fit.residual > allowed or small or np.linalg.cond(stretch) > _MAX_STRETCH:
        raise GpExplorerError(
            f"the readings fit no turn in a steady field (residual {fit.residual:.1f} µT on a "
            f"radius of {fit.radius:.1f} µT): there is too little motion, or the field changed. "
            "Turn the robot through two whole turns on one spot, away from steel and magnets"
        )
