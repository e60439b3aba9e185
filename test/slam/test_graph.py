"""The factor graph against closed forms, finite differences, dense algebra and GTSAM."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gp_explorer.errors import GpExplorerError
from gp_explorer.geometry import between, compose, pose_difference, rotate
from gp_explorer.slam.graph import (
    Cauchy,
    Differences,
    FactorGraph,
    GemanMcClure,
    Huber,
    LandmarkSightings,
    LinearFactors,
    MotionModel,
    Priors,
    RelativePoses,
    UnconstrainedError,
)
from gp_explorer.slam.graph.normal import Elimination

HEADING = [False, False, True]


def covariances(rng, count, size, scale=1.0):
    roots = rng.normal(size=(count, size, size))
    return scale**2 * (roots @ roots.swapaxes(1, 2) / size + 0.3 * np.eye(size))


def circle(count, step=0.1):
    angles = step * np.arange(count)
    poses = np.column_stack([5 * np.cos(angles), 5 * np.sin(angles), angles + np.pi / 2])
    return between(poses[0], poses)


def chain(truth, initial):
    graph = FactorGraph()
    poses = graph.add_variables(initial, angular=HEADING, name="poses")
    steps = between(truth[:-1], truth[1:])
    graph.add(RelativePoses(poses[:-1], poses[1:], steps, deviation=[0.01, 0.01, 0.02]))
    return graph, poses


def test_fixes_fuse_by_their_information_in_one_step(rng):
    fixes, noise = rng.normal(size=(4, 2)), covariances(rng, 4, 2)
    graph = FactorGraph()
    point = graph.add_variables([100.0, -50.0])
    graph.add(Priors(np.tile(point, (4, 1)), fixes, covariance=noise))
    solution = graph.optimize()
    information = np.linalg.inv(noise)
    fused = np.linalg.inv(information.sum(axis=0))
    assert (solution.iterations, solution.converged) == (1, True)
    np.testing.assert_allclose(graph.state, fused @ np.einsum("mij,mj->i", information, fixes))
    np.testing.assert_allclose(graph.marginal_covariance(point), fused)


def test_variance_grows_linearly_along_odometry():
    graph = FactorGraph()
    line = graph.add_variables(np.zeros((3000, 1)))
    graph.fix(line[0])
    graph.add(Differences(line[:-1], line[1:], [1.0], deviation=0.5))
    graph.optimize()
    np.testing.assert_allclose(graph.state, np.arange(3000), atol=1e-8)
    variances = graph.marginal_covariance(line[::100]).ravel()
    np.testing.assert_allclose(variances, 0.25 * np.arange(0, 3000, 100), rtol=1e-6)


@given(seed=st.integers(0, 10**6), size=st.sampled_from([2, 40, 520, 700]), width=st.integers(1, 9))
def test_any_linear_graph_matches_dense_least_squares(seed, size, width):
    """With repeated indices, fixed variables, and a variable that every factor shares."""
    rng = np.random.default_rng(seed)
    graph = FactorGraph()
    initial, fixed = rng.normal(size=size), np.append(False, rng.random(size - 1) < 0.1)
    variables = graph.add_variables(initial, fixed=fixed)
    indices = (variables[:, None] + rng.integers(-6, 7, (size, width))) % size
    indices = np.column_stack([indices, np.zeros(size, dtype=int)])
    matrices, measured = rng.normal(size=(size, 2, width + 1)), rng.normal(size=(size, 2))
    graph.add(LinearFactors(indices, matrices, measured))
    graph.add(Priors(variables[:, None], [0.0], deviation=2.0))
    graph.optimize()

    dense = np.einsum("mrc,mcn->mrn", matrices, np.eye(size)[indices]).reshape(-1, size)
    dense, right = np.vstack([dense, np.eye(size) / 2]), np.append(measured, np.zeros(size))
    covariance = np.zeros((size, size))
    covariance[np.ix_(~fixed, ~fixed)] = np.linalg.inv(dense[:, ~fixed].T @ dense[:, ~fixed])
    expected = initial + covariance @ dense.T @ (right - dense @ initial)
    np.testing.assert_allclose(graph.state, expected, atol=1e-9)
    some = variables[:: max(1, size // 10)]
    np.testing.assert_allclose(
        graph.marginal_covariance(some), covariance[np.ix_(some, some)], atol=1e-9
    )


@pytest.mark.parametrize("optimized", [False, True])
def test_drawn_errors_add_a_fixed_variables_to_the_factors_own(optimized, rng):
    graph = FactorGraph()
    line = graph.add_variables(np.zeros((4, 1)))
    graph.fix(line[0])
    graph.add(Differences(line[:-1], line[1:], [1.0], deviation=0.5))
    if optimized:
        graph.optimize()
    given_errors = 2 * rng.normal(size=(4, 40_000))
    draws = graph.sample_errors(rng, given_errors)
    np.testing.assert_array_equal(draws[0], given_errors[0])
    expected = np.var(draws[0]) + 0.25 * np.minimum.outer(range(4), range(4))
    np.testing.assert_allclose(np.cov(draws), expected, atol=0.06)


@pytest.mark.parametrize(
    "make",
    [
        lambda i, z: Priors(i[:, :3], z[:, :3], HEADING),
        lambda i, z: Differences(i[:, :3], i[:, 3:6], z[:, :3], HEADING),
        lambda i, z: RelativePoses(i[:, :3], i[:, 3:6], z[:, :3]),
        lambda i, z: MotionModel(i[:, :3], i[:, 3:6], z[:, :2], 0.5),
        lambda i, z: LandmarkSightings(i[:, :9].reshape(-1, 3, 3), i[:, 9:], z.reshape(-1, 3, 2)),
    ],
)
def test_jacobians_match_finite_differences(make, rng):
    factors = make(np.arange(55).reshape(5, 11), rng.normal(size=(5, 6)))
    values = rng.normal(size=factors.indices.shape)
    residuals, jacobians = factors.linearize(values)
    np.testing.assert_allclose(residuals, factors.residuals(values))
    for column, step in enumerate(1e-6 * np.eye(values.shape[1])):
        slope = (factors.residuals(values + step) - factors.residuals(values - step)) / 2e-6
        np.testing.assert_allclose(jacobians[..., column], slope, atol=1e-7)


@pytest.mark.parametrize("loss", [Huber(), Cauchy(), GemanMcClure()])
def test_a_loss_weighs_by_its_slope_and_resists_an_outlier(loss):
    squared = np.geomspace(0.01, 1000, 20)
    slope = (loss(squared * (1 + 1e-6))[0] - loss(squared * (1 - 1e-6))[0]) / (2e-6 * squared)
    np.testing.assert_allclose(loss(squared)[1], slope, rtol=1e-5)

    graph = FactorGraph()
    value = graph.add_variables([3.0])
    graph.add(Priors(np.tile(value, (21, 1)), np.c_[[1.0] * 20 + [1000.0]], loss=loss))
    graph.optimize(tolerance=1e-12)
    assert graph.state[0] == pytest.approx(1, abs=0.07)


def test_controls_drive_along_arcs():
    graph = FactorGraph()
    poses = graph.add_variables(np.zeros((3, 3)), angular=HEADING)
    graph.fix(poses[0])
    graph.add(MotionModel(poses[:-1], poses[1:], [[2, 0], [1, 1]], [1.5, np.pi / 2], deviation=0.1))
    graph.optimize()
    np.testing.assert_allclose(graph.state[poses[1:]], [[3, 0, 0], [4, 1, np.pi / 2]], atol=1e-8)


def test_landmarks_alone_place_the_poses_that_see_them(rng):
    truth, marks = circle(4, step=0.5), rng.uniform(-5, 5, (3, 2))
    graph = FactorGraph()
    poses = graph.add_variables(truth + np.c_[[0, 1, 1, 1]] * 0.3, angular=HEADING)
    landmarks = graph.add_variables(np.zeros((3, 2)))
    graph.fix(poses[0])
    seen = rotate(marks[:, None] - truth[:, :2], -truth[:, 2])
    noise = covariances(rng, 3, 8)
    graph.add(LandmarkSightings(np.tile(poses, (3, 1, 1)), landmarks, seen, covariance=noise))
    graph.optimize()
    np.testing.assert_allclose(graph.state[landmarks], marks, atol=1e-7)
    np.testing.assert_allclose(graph.state[poses], truth, atol=1e-7)


def test_the_cost_never_rises_from_a_wild_start(rng):
    graph, poses = chain(circle(40), rng.normal(size=(40, 3)) * 5)
    graph.add(Priors(poses[[0, -1]], [[0, 0, 0], [-3, 4, 1]], HEADING, deviation=0.01))
    costs = [graph.cost()] + [graph.optimize(max_iterations=1).cost for _ in range(30)]
    assert np.all(np.diff(costs) <= 0)
    assert graph.optimize(500).converged
    assert graph.cost() < 1e-3 * costs[0]


def test_a_tangled_graph_reuses_its_factorisation_and_reaches_the_same_optimum(rng, monkeypatch):
    truth, pairs = circle(500), rng.integers(500, size=(2, 2500))
    measured = between(*truth[pairs]) + rng.normal(0, 0.02, (2500, 3))
    (afresh, _), (reusing, poses) = graphs = [
        chain(truth, truth + 0.05 * np.sin(9 * truth)) for _ in "ab"
    ]
    for graph, _ in graphs:
        graph.fix(poses[0])
        graph.add(RelativePoses(*poses[pairs], measured, deviation=0.02))
    for _ in range(6):
        afresh.optimize(max_iterations=1)

    calls, factorize = [], Elimination.factorize
    monkeypatch.setattr(Elimination, "factorize", lambda *a: calls.append(1) or factorize(*a))
    assert reusing.optimize(tolerance=1e-12).iterations > 2 * len(calls)
    np.testing.assert_allclose(
        pose_difference(reusing.state[poses], afresh.state[poses]), 0, atol=1e-6
    )


@pytest.mark.parametrize("count", [2, 30, 5000])
def test_a_chain_needs_a_full_pose_to_hold_it(count):
    truth = circle(count)
    graph, poses = chain(truth, truth + 0.01)
    with pytest.raises(UnconstrainedError, match=r"not fully constrained: poses\["):
        graph.optimize()
    graph.add(Priors(poses[0, :2], truth[0, :2]))  # it can still turn about this fix
    with pytest.raises(UnconstrainedError):
        graph.optimize()
    with pytest.raises(UnconstrainedError):
        graph.marginal_covariance(poses[0])
    np.testing.assert_allclose(pose_difference(graph.state[poses], truth), 0.01)
    graph.add(Priors(poses[0, 2:], [0.0], angular=True))
    graph.optimize()
    np.testing.assert_allclose(pose_difference(graph.state[poses], truth), 0, atol=1e-6)


def test_a_variable_without_factors_is_named():
    graph = FactorGraph()
    assert graph.optimize().cost == 0
    offset = graph.add_variables([0.0, 0.0], name="offset")
    with pytest.raises(UnconstrainedError, match="no factors"):
        graph.optimize()
    graph.add(Priors(offset[:1], [1.0]))
    with pytest.raises(UnconstrainedError, match=r"offset\[1\]"):
        graph.optimize()


def test_a_removed_factor_stops_pulling():
    graph = FactorGraph()
    value = graph.add_variables([0.0])
    graph.add(Priors(value, [1.0]))
    false = graph.add(Priors(value, [5.0]))
    graph.optimize()
    assert false.squared_errors(graph.state) == pytest.approx([4])
    graph.remove(false)
    graph.optimize()
    assert graph.state == pytest.approx([1])


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({"deviation": [1, 0]}, "positive"),
        ({"deviation": np.nan}, "positive"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": [[1, 0], [0, np.nan]]}, "finite"),
        ({"deviation": 1, "covariance": np.eye(2)}, "not both"),
    ],
)
def test_bad_noise_is_refused(noise, message):
    with pytest.raises(GpExplorerError, match=message):
        Priors([0, 1], [0, 0], **noise)


def test_bad_values_and_indices_are_refused():
    graph = FactorGraph()
    with pytest.raises(GpExplorerError, match="poses must be finite"):
        graph.add_variables([np.nan], name="poses")
    value = graph.add_variables([0.0])
    with pytest.raises(GpExplorerError, match="not in the graph"):
        graph.add(Priors(value + 1, [0.0]))
    graph.add(Priors(value, [np.inf]))
    with pytest.raises(GpExplorerError, match="not finite"):
        graph.optimize()


@pytest.mark.parametrize("robust", [False, True])
def test_a_pose_graph_has_the_optimum_and_marginals_of_gtsam(robust, rng):
    gtsam = pytest.importorskip("gtsam")
    truth = circle(200)
    pairs = np.array([(i, i + 1) for i in range(199)] + [(i, i + 63) for i in range(0, 137, 4)])
    noise = covariances(rng, len(pairs), 3, scale=0.005)
    errors = (np.linalg.cholesky(noise) @ rng.normal(size=(len(pairs), 3, 1)))[..., 0]
    measured = compose(between(*truth[pairs.T]), errors)
    measured[-3, :2] += 3 * robust  # a false loop closure

    # GTSAM states an error in the second pose's axes, and this library in the first's.
    def in_outer_axes(covariance, poses):
        turn = rotate(np.broadcast_to(np.eye(3), covariance.shape), poses[:, 2:])
        return turn.swapaxes(1, 2) @ covariance @ turn

    graph = FactorGraph()
    poses = graph.add_variables(truth, angular=HEADING)
    graph.add(Priors(poses[0], truth[0], HEADING, deviation=0.01))
    ours = {"covariance": in_outer_axes(noise, measured), "loss": Cauchy(2) if robust else None}
    graph.add(RelativePoses(*poses[pairs.T], measured, **ours))
    cost = graph.optimize(200, 1e-12).cost

    peer, initial, models = gtsam.NonlinearFactorGraph(), gtsam.Values(), gtsam.noiseModel
    peer.add(gtsam.PriorFactorPose2(0, gtsam.Pose2(), models.Isotropic.Sigma(3, 0.01)))
    for (first, second), step, covariance in zip(pairs.tolist(), measured, noise, strict=True):
        model = models.Gaussian.Covariance(covariance)
        if robust:
            model = models.Robust.Create(models.mEstimator.Cauchy.Create(2), model)
        peer.add(gtsam.BetweenFactorPose2(first, second, gtsam.Pose2(*step), model))
    for key, pose in enumerate(truth):
        initial.insert(key, gtsam.Pose2(*pose))
    parameters = gtsam.LevenbergMarquardtParams()
    parameters.setRelativeErrorTol(1e-12)
    parameters.setAbsoluteErrorTol(1e-12)
    result = gtsam.LevenbergMarquardtOptimizer(peer, initial, parameters).optimize()

    expected = gtsam.utilities.extractPose2(result)
    assert cost == pytest.approx(peer.error(result), rel=1e-3)
    np.testing.assert_allclose(pose_difference(graph.state[poses], expected), 0, atol=1e-3)
    marginals = gtsam.Marginals(peer, result)
    theirs = np.array([marginals.marginalCovariance(key) for key in (50, 199)])
    np.testing.assert_allclose(
        graph.marginal_covariance(poses[[50, 199]]),
        in_outer_axes(theirs, expected[[50, 199]]),
        rtol=0.01,
        atol=1e-5,
    )


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "factor-graph.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out.startswith("[[")
