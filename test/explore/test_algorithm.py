from dataclasses import replace

import literal_algorithm as literal
import numpy as np
import pytest

from gp_explorer.errors import GpExplorerError
from gp_explorer.explore.algorithm import NearOptimalExplorer, Particles
from gp_explorer.explore.greedy import greedy_placement
from gp_explorer.explore.move_graph import MoveGraph
from gp_explorer.explore.paper_models import ReadingModel, action_to, move
from gp_explorer.explore.weighting import PaperFilter, log_likelihoods
from gp_explorer.geometry import pose_difference
from gp_explorer.sim.paper import HYPERPARAMETERS, MEANS, MOTION, World

SITES = np.mgrid[:6, :6].reshape(2, -1).T * 0.3
START = np.array([0.4, 0.5, 0.2])


def wander(mean, seed, moves, particles=14, weighting="iterative"):
    """The paper's filter after some moves to random sites."""
    rng, world = np.random.default_rng(seed), World(MEANS[mean], seed)
    belief, pose = (
        PaperFilter(world.model, START, world.read(START, rng), particles, weighting),
        START,
    )
    for site in rng.permutation(SITES)[:moves]:
        action = action_to(belief.particles().mean_path[-1], site)
        draws = rng.normal(action, MOTION.deviations(action), (particles + 1, 2))
        pose = move(pose, draws[0])
        belief.add(move(belief.paths[:, -1], draws[1:]), world.read(pose, rng), rng)
    return world.model, belief


def best_increment(belief):
    return greedy_placement(HYPERPARAMETERS, SITES, len(belief.readings) + 1).increments[-1]


@pytest.mark.parametrize("mean", MEANS)
@pytest.mark.parametrize(("moves", "alpha"), [(0, 0.3), (3, 0.6), (6, 0.5), (9, 0.7), (9, 0.0)])
def test_it_chooses_as_the_literal_transcription_does(mean, moves, alpha):
    model, belief = wander(mean, moves, moves)
    explorer = NearOptimalExplorer(model, SITES, MOTION, alpha, widen=False)
    best = best_increment(belief)
    choice = explorer.choose(belief.particles(), belief.readings, best, np.random.default_rng(1))
    expected = literal.iterate(
        SITES,
        belief.paths,
        belief.weights,
        best,
        alpha,
        belief.readings,
        model.mean,
        np.random.default_rng(1),
    )
    assert (choice is None) == (expected is None) == (alpha == 0)
    if choice:
        assert choice.site == expected[0]
        assert np.allclose(pose_difference(choice.poses, expected[1][:, -1]), 0)
        assert choice.bound >= 1 - alpha


@pytest.mark.parametrize("mean", MEANS)
def test_line_16_is_the_kalman_update_of_the_whole_path(mean, rng):
    model, belief = wander(mean, 2, 5)
    paths = belief.paths + rng.normal(0, 0.02, belief.paths.shape)
    particles = Particles(paths[0, :0], paths, rng.dirichlet(np.ones(len(paths))))
    actions = action_to(particles.mean_path[-1], SITES[::7])
    found = NearOptimalExplorer(model, SITES, MOTION).pose_entropies(
        particles, belief.readings, actions
    )
    root = particles.root.reshape(-1, len(paths))
    expected = [
        literal.pose_entropy(
            particles.mean_path, root @ root.T, action, belief.readings, model.mean
        )
        for action in actions
    ]
    assert np.allclose(found, expected, atol=1e-5)


def test_alpha_widens_only_as_far_as_it_must():
    model, belief = wander("constant", 4, 12)
    fixed = NearOptimalExplorer(model, SITES, MOTION, 0.0, widen=False)

    def choose(explorer, best=1.2 * best_increment(belief)):  # noqa: B008
        return explorer.choose(belief.particles(), belief.readings, best, np.random.default_rng(0))

    choice = choose(replace(fixed, widen=True))
    assert choose(replace(fixed, alpha=choice.alpha - 0.1)) is None
    assert choose(replace(fixed, alpha=choice.alpha)).site == choice.site
    assert 1 - choice.alpha <= choice.bound < 1.1 - choice.alpha + 0.1
    assert choose(replace(fixed, widen=True), best=1e6).alpha == pytest.approx(1)


@pytest.mark.parametrize("mean", MEANS)
def test_the_reading_jacobian_matches_finite_differences(mean, rng):
    calibration = np.eye(3) + rng.normal(0, 0.1, (3, 3))
    model = ReadingModel(HYPERPARAMETERS, MEANS[mean], calibration)
    poses, readings = rng.uniform(0, 1.5, (1, 7, 3)), rng.normal(0, 5, (1, 6, 3))
    predicted, jacobian, variance, contrast = model.linearise(poses, readings)
    numeric = literal.jacobian(lambda at: model.linearise(at, readings)[0], poses)
    assert np.allclose(jacobian.reshape(3, -1), numeric, atol=1e-5)
    numeric = literal.jacobian(lambda at: model.linearise(at, readings).variance, poses)
    by_sites = model.variance_jacobian(poses[..., :2], contrast)
    assert np.allclose(by_sites[0], numeric.reshape(-1, 3)[:, :2], atol=1e-5)
    exact = literal.predict(poses[0], np.linalg.solve(calibration, readings[0].T).T, MEANS[mean])
    assert np.allclose(predicted[0], exact[0])
    assert np.allclose(variance, exact[1])


def test_the_sensor_model_is_left_handed_and_calibrated():
    model = ReadingModel(HYPERPARAMETERS, MEANS["constant"], np.diag([2.0, 3.0, 4.0]))
    reading = model.to_sensor(np.array([1.0, 0.0, 1.0]), np.pi / 2)
    assert np.allclose(reading, [0, -3, 4])
    assert np.allclose(model.to_world(reading, np.pi / 2), [1, 0, 1])


def test_the_weightings_match_their_definitions(rng):
    model = ReadingModel(HYPERPARAMETERS, MEANS["sine"])
    path, readings = rng.uniform(0, 2, (6, 3)), rng.normal(0, 5, (6, 3))

    def given(row, others):
        mean, variance = literal.predict(path[[*others, row]], readings[others], model.mean)
        return np.sum(
            -0.5 * ((readings[row] - mean) ** 2 / variance + np.log(2 * np.pi * variance))
        )

    def found(weighting, count=6):
        return log_likelihoods(model, path[None, :count], readings[:count], weighting)[0]

    chain = [given(row, list(range(row))) for row in range(1, 6)]
    assert found("iterative") == pytest.approx(chain[-1])
    assert found("marginal") == pytest.approx(found("marginal", 1) + sum(chain))
    others = [given(row, [other for other in range(6) if other != row]) for row in range(6)]
    assert found("leave_one_out") == pytest.approx(sum(others))
    with pytest.raises(GpExplorerError, match="leave_one_out"):
        found("loo")


def test_marginal_and_iterative_weights_agree_through_resampling():
    beliefs = [wander("sine", 3, 10, weighting=name)[1] for name in ("iterative", "marginal")]
    assert len(beliefs[0].particles().shared) > 1  # it has resampled
    assert np.allclose(beliefs[0].paths, beliefs[1].paths)
    assert np.allclose(beliefs[0].weights, beliefs[1].weights)


def test_the_graphs_path_jacobian_matches_finite_differences(rng):
    world = World(MEANS["linear"], 0)
    graph, pose = MoveGraph(world.model, MOTION, START, world.read(START, rng)), START
    for action in rng.uniform(0.2, 0.6, (5, 2)):
        pose = move(pose, action)
        graph.add(action, world.read(pose, rng), rng)
    analytic = graph._path_jacobian()

    def path(errors):
        graph._errors = errors
        graph._integrate()
        return graph.path

    assert np.allclose(analytic, literal.jacobian(path, graph._errors.copy()), atol=1e-7)
