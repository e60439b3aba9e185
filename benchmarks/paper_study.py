"""Kemppainen et al.: does Conjecture 2.3 hold, and what decides when the explorer stalls?"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import minimize

from benchmarks.measuring import print_table
from gp_explorer.explore.criteria import replicated_information
from gp_explorer.field.kernels import Hyperparameters, Kernel
from gp_explorer.sim import paper

LAYOUTS = 20
SEEDS = range(5)


def advantage(model, sites, count, rng):
    """The best information found anywhere over the best on the sites."""

    def information(points):
        return replicated_information(model, sites, np.reshape(points, (-1, 2)))

    on_sites = max(combinations_with_replacement(sites, count), key=information)
    starts = [np.ravel(on_sites), rng.uniform(sites.min(), sites.max(), 2 * count)]
    best = min(
        (minimize(lambda x: -information(x), start) for start in starts), key=lambda r: r.fun
    )
    return -best.fun / information(on_sites)


def conjecture_rows():
    for noise in (0.1, 2.0):
        model = Hyperparameters(Kernel("squared_exponential", 25.0, 0.5), noise**2)
        for count in (1, 2, 3):
            rng = np.random.default_rng(count)
            layouts = rng.uniform(0, 0.75, (LAYOUTS, 5, 2))
            gains = np.array([advantage(model, sites, count, rng) - 1 for sites in layouts])
            yield noise, count, f"{np.sum(gains > 1e-4)} of {LAYOUTS}", f"{max(gains.max(), 0):.2%}"


def stall_rows():
    variants = {
        "start in a corner": {"start": np.zeros(3)},
        "sites from edge to edge": {"sites": np.mgrid[0:4:16j, 0:4:16j].reshape(2, -1).T},
        "α = 0.2": {"alpha": 0.2},
    }
    for name, options in variants.items():
        cells = []
        for mean in paper.MEANS.values():
            runs = [
                paper.run_published(
                    paper.World(mean, seed), np.random.default_rng([seed, 1]), **options
                )
                for seed in SEEDS
            ]
            counts = [len(run.errors) for run in runs]
            cells.append(f"{np.median(counts):g} ({min(counts)} to {max(counts)})")
        yield name, *cells


if __name__ == "__main__":
    print_table(
        "Conjecture 2.3: five random sites in a 0.75 m square, the paper's kernel",
        ("Noise deviation", "Readings", "Layouts better off the sites", "Greatest gain"),
        conjecture_rows(),
    )
    print_table(
        "Iterations until the published explorer stalls: median (range) of five seeds",
        ("Variant", *paper.MEANS),
        stall_rows(),
    )
