"""Errors against the truth. A map's frame is arbitrary, so it is first aligned rigidly."""

from dataclasses import dataclass

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.map import FieldMap
from gp_explorer.geometry import inverse, rigid_alignment, rotate, transform_points


@dataclass(frozen=True)
class Score:
    """How far an estimate is from the truth."""

    world_T_map: Array  # (3,), the alignment of the estimated path onto the true one
    position_error: float  # RMS, m
    map_error: float  # RMS, as a share of the true field's deviation


def align_path(path: Array, true_path: Array) -> tuple[Array, float]:
    """`world_T_map` and the RMS position error (m) of poses or points (n, 2+) paired by row."""
    world_T_map = rigid_alignment(path[:, :2], true_path[:, :2])
    errors = transform_points(world_T_map, path[:, :2]) - true_path[:, :2]
    return world_T_map, float(np.sqrt(np.mean(np.sum(errors**2, axis=1))))


def field_in_world(field_map: FieldMap, world_T_map: Array, points: Array) -> Array:
    """The map's mean (n, 3) at points of the world, in the world's axes."""
    mean = field_map.predict(transform_points(inverse(world_T_map), points))[0]
    return rotate(mean, world_T_map[2])


def relative_error(estimated: Array, true: Array) -> float:
    """RMS error of field values (n, 3) over the true values' deviation.

    The mean vertical error is left out: a robot that only turns about z cannot tell the vertical
    hard iron from the Earth's field.
    """
    errors = estimated - true
    errors[:, 2] -= errors[:, 2].mean()
    return float(np.sqrt(np.mean(errors**2) / np.mean(np.var(true, axis=0))))


def score(
    path: Array, true_path: Array, field_map: FieldMap, points: Array, true_field: Array
) -> Score:
    """Score a path, and a map against the true field (n, 3) at the world's points (n, 2)."""
    world_T_map, position_error = align_path(path, true_path)
    estimated = field_in_world(field_map, world_T_map, points)
    return Score(world_T_map, position_error, relative_error(estimated, true_field))
