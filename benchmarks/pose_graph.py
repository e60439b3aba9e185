"""The factor graph against GTSAM's Levenberg-Marquardt, on walks through a grid of streets.

Both start from the odometry, use the same noise, and stop at a relative decrease of 1e-6.
Only the optimisation is timed, its ordering included.
"""

from collections.abc import Iterator
from functools import partial

import gtsam
import numpy as np
from scipy.spatial import cKDTree

from benchmarks.measuring import print_table, timed
from gp_explorer.arrays import Array
from gp_explorer.geometry import between, from_complex, to_complex
from gp_explorer.slam.graph import FactorGraph, Priors, RelativePoses

DEVIATION = np.array([0.02, 0.02, 0.002])
TOLERANCE = 1e-6
HEADING = [False, False, True]


def street_walk(count: int, side: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Dead-reckoned poses, and the pairs and measurements of the odometry and of each revisit."""
    position, direction, truth = 0j, 1 + 0j, np.zeros((count, 3))
    for row in range(1, count):
        direction *= rng.choice([1, 1j, -1j], p=[0.6, 0.2, 0.2])
        while max(abs((ahead := position + direction).real), abs(ahead.imag)) > side / 2:
            direction *= 1j
        position = ahead
        truth[row] = position.real, position.imag, np.angle(direction)
    revisits = cKDTree(truth[:, :2]).query_pairs(0.1, output_type="ndarray")
    revisits = revisits[np.lexsort((-revisits[:, 0], revisits[:, 1]))]
    revisits = revisits[np.unique(revisits[:, 1], return_index=True)[1]]  # to the latest visit
    pairs = np.vstack([np.arange(count - 1)[:, None] + [0, 1], revisits])
    measured = between(*truth[pairs.T]) + DEVIATION * rng.normal(size=(len(pairs), 3))
    headings = np.append(0, measured[: count - 1, 2].cumsum())
    steps = to_complex(measured[: count - 1]) * np.exp(1j * headings[:-1])
    return from_complex(np.append(0, steps.cumsum()), headings), pairs, measured


def ours(initial: Array, pairs: Array, measured: Array) -> tuple[float, int, Array]:
    graph = FactorGraph()
    poses = graph.add_variables(initial, angular=HEADING)
    graph.add(Priors(poses[0], initial[0], HEADING, deviation=DEVIATION))
    graph.add(RelativePoses(*poses[pairs.T], measured, deviation=DEVIATION))
    seconds, solution = timed(partial(graph.optimize, 100, TOLERANCE))
    return seconds, solution.iterations, np.append(solution.cost, graph.state[poses[:, :2]])


def peer(initial: Array, pairs: Array, measured: Array) -> tuple[float, int, Array]:
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    noise = gtsam.noiseModel.Diagonal.Sigmas(DEVIATION)
    graph.add(gtsam.PriorFactorPose2(0, gtsam.Pose2(), noise))
    for (first, second), step in zip(pairs.tolist(), measured, strict=True):
        graph.add(gtsam.BetweenFactorPose2(first, second, gtsam.Pose2(*step), noise))
    for key, pose in enumerate(initial):
        values.insert(key, gtsam.Pose2(*pose))
    parameters = gtsam.LevenbergMarquardtParams()
    parameters.setRelativeErrorTol(TOLERANCE)
    setup, optimizer = timed(lambda: gtsam.LevenbergMarquardtOptimizer(graph, values, parameters))
    seconds, result = timed(optimizer.optimize)
    positions = gtsam.utilities.extractPose2(result)[:, :2]
    return setup + seconds, optimizer.iterations(), np.append(graph.error(result), positions)


def rows() -> Iterator[tuple[object, ...]]:
    for count, side in ((1_000, 30), (10_000, 200), (10_000, 60), (100_000, 300)):
        problem = street_walk(count, side, np.random.default_rng(0))
        (seconds, steps, result), (peer_seconds, peer_steps, expected) = (
            min((solver(*problem) for _ in range(3)), key=lambda run: run[0])
            for solver in (ours, peer)
        )
        yield (
            f"{count:,}",
            f"{len(problem[1]) - count + 1:,}",
            f"{seconds:.3f} ({steps})",
            f"{peer_seconds:.3f} ({peer_steps})",
            f"{seconds / peer_seconds:.2f}",
            f"{result[0]:.2f} / {expected[0]:.2f}",
            f"{1000 * np.abs(result - expected)[1:].max():.2f}",
        )


if __name__ == "__main__":
    times = ["Ours, s (iterations)", "GTSAM, s (iterations)", "Ratio"]
    agreement = ["Cost, ours / GTSAM", "Largest difference, mm"]
    print_table("Pose graphs, best of three", ["Poses", "Closures", *times, *agreement], rows())
