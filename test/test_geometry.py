import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gp_explorer import geometry as g

poses = st.tuples(st.floats(-50, 50), st.floats(-50, 50), st.floats(-3, 3)).map(np.array)


def test_a_step_ahead_while_facing_y():
    moved = g.compose(np.array([1.0, 2, np.pi / 2]), np.array([3.0, 0, 0.1]))
    np.testing.assert_allclose(moved, [1, 5, np.pi / 2 + 0.1])


@given(poses, poses)
def test_between_and_inverse_undo_compose(a, b):
    np.testing.assert_allclose(g.between(a, g.compose(a, b)), b, atol=1e-9)
    np.testing.assert_allclose(g.compose(g.inverse(a), g.compose(a, b)), b, atol=1e-9)


@given(poses)
def test_alignment_recovers_a_transform(a_T_b):
    points = np.array([[0.0, 0], [1, 0], [3, 2]])
    found = g.rigid_alignment(points, g.transform_points(a_T_b, points))
    np.testing.assert_allclose(found, a_T_b, atol=1e-9)


def test_headings_average_across_the_half_turn():
    mean = g.mean_pose(np.array([[0.0, 0, 3.1], [2, 0, -3.1]]), np.array([0.5, 0.5]))
    np.testing.assert_allclose(np.abs(mean), [1, 0, np.pi])
