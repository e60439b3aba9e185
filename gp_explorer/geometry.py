"""Planar poses.

A pose is `(x, y, heading)` in metres and radians, on an array's last axis; other axes broadcast.
`a_T_b` is frame b seen from frame a, so `compose(a_T_b, b_T_c)` is `a_T_c`.
"""

import numpy as np

from gp_explorer.arrays import Array


def wrap_angle(angle: Array | float) -> Array:
    """The same angle within [-pi, pi)."""
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi


def to_complex(vectors: Array) -> Array:
    """The first two components as x + iy, so that a rotation is a product."""
    return np.array(vectors[..., :2], dtype=float, order="C").view(complex)[..., 0]


def from_complex(plane: Array, *further: Array | float) -> Array:
    """The inverse of `to_complex`, with any further components appended."""
    vectors = np.empty((*np.shape(plane), 2 + len(further)))
    for axis, component in enumerate((plane.real, plane.imag, *further)):
        vectors[..., axis] = component
    return vectors


def rotate(vectors: Array, angle: Array | float) -> Array:
    """Turn 2- or 3-vectors anticlockwise about z: by a heading, from the robot to the world."""
    turned = to_complex(vectors) * np.exp(1j * np.asarray(angle))
    return from_complex(turned, *(vectors[..., axis] for axis in range(2, vectors.shape[-1])))


def transform_points(a_T_b: Array, points_in_b: Array) -> Array:
    """Express points (..., 2) of frame b in frame a."""
    return a_T_b[..., :2] + rotate(points_in_b, a_T_b[..., 2])


def compose(a_T_b: Array, b_T_c: Array) -> Array:
    """The pose `a_T_c`."""
    position = to_complex(a_T_b) + to_complex(b_T_c) * np.exp(1j * a_T_b[..., 2])
    return from_complex(position, wrap_angle(a_T_b[..., 2] + b_T_c[..., 2]))


def between(a_T_b: Array, a_T_c: Array) -> Array:
    """The pose `b_T_c`."""
    position = (to_complex(a_T_c) - to_complex(a_T_b)) * np.exp(-1j * a_T_b[..., 2])
    return from_complex(position, wrap_angle(a_T_c[..., 2] - a_T_b[..., 2]))


def inverse(a_T_b: Array) -> Array:
    """The pose `b_T_a`."""
    return between(a_T_b, np.zeros(3))


def mean_pose(poses: Array, weights: Array) -> Array:
    """Weighted mean over the first axis; the weights sum to one."""
    position = (to_complex(poses).T @ weights).T
    direction = (np.exp(1j * poses[..., 2]).T @ weights).T
    return from_complex(position, np.angle(direction))


def pose_difference(poses: Array, reference: Array) -> Array:
    """Componentwise difference, with the heading's wrapped."""
    difference = poses - reference
    difference[..., 2] = wrap_angle(difference[..., 2])
    return difference


def rigid_alignment(points_in_b: Array, points_in_a: Array) -> Array:
    """The `a_T_b` that carries one set of points (n, 2) onto the other by least squares."""
    source, target = to_complex(points_in_b), to_complex(points_in_a)
    angle = np.angle(np.vdot(source - source.mean(), target - target.mean()))
    return from_complex(target.mean() - source.mean() * np.exp(1j * angle), angle)
