from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gp_explorer.errors import GpExplorerError
from gp_explorer.explore import criteria
from gp_explorer.explore.greedy import greedy_placement
from gp_explorer.field.kernels import KERNEL_NAMES, Hyperparameters, Kernel

PAPER = Hyperparameters(Kernel("squared_exponential", 25.0, 0.5), 0.01)
models = st.builds(
    Hyperparameters,
    st.builds(Kernel, st.sampled_from(KERNEL_NAMES), st.floats(1, 50), st.floats(0.3, 1.0)),
    st.floats(0.01, 5),
)
generators = st.integers(0, 10_000).map(np.random.default_rng)


def test_one_reading_by_hand():
    site = np.zeros((1, 2))
    assert criteria.replicated_information(PAPER, site, site[:0]) == 0
    assert criteria.entropy(PAPER, site) == pytest.approx(0.5 * np.log(2 * np.pi * np.e * 25.01))
    twice = criteria.replicated_information(PAPER, site, np.zeros((2, 2)))
    assert twice == pytest.approx(0.5 * np.log(1 + 2 * 2500), abs=1e-4)


@given(models, generators)
def test_equation_12_is_the_entropy_lost_at_the_sites(model, rng):
    sites, chosen = np.mgrid[:3, :2].reshape(2, -1).T * 0.7, rng.uniform(0, 2, (4, 2))
    prior, cross = model.kernel.matrix(sites, sites), model.kernel.matrix(sites, chosen)
    readings = model.kernel.matrix(chosen, chosen) + model.noise_variance * np.eye(4)
    posterior = prior - cross @ np.linalg.solve(readings, cross.T)  # equation 19
    lost = 0.5 * (np.linalg.slogdet(prior)[1] - np.linalg.slogdet(posterior)[1])
    assert criteria.replicated_information(model, sites, chosen) == pytest.approx(lost, abs=1e-4)


@given(models, generators)
def test_on_the_sites_it_never_decreases_and_is_submodular(model, rng):
    sites = rng.uniform(0, 2, (8, 2))
    order, extra = sites[rng.integers(8, size=10)], sites[rng.integers(8, size=1)]
    gains = [
        criteria.replicated_information(model, sites, np.vstack([order[:count], extra]))
        - criteria.replicated_information(model, sites, order[:count])
        for count in range(11)
    ]
    assert min(gains) > 0
    assert np.diff(gains).max() < 1e-5


@given(models, generators)
def test_equation_14_is_each_particles_increment(model, rng):
    sites, shared = rng.uniform(0, 2, (9, 2)), rng.uniform(0, 2, (3, 2))
    recent, points = rng.uniform(0, 2, (2, 4, 2, 2))
    found = criteria.ParticleIncrements(model, sites, shared, recent)(points)
    paths = np.array([np.vstack([shared, own]) for own in recent])
    longer, weights = np.concatenate([paths, points[:, 1:]], axis=1), rng.dirichlet(np.ones(4))
    before, after = (
        criteria.expected_information(model, sites, p, weights) for p in (paths, longer)
    )
    assert found.min() > -1e-6
    assert weights @ found[:, 1] == pytest.approx(after - before, abs=1e-5)


def value(criterion, model, sites, indices):
    indices = np.array(indices, dtype=int)
    if criterion == "unvisited":
        return criteria.unvisited_information(model, sites, indices)
    if criterion == "entropy":
        return criteria.entropy(model, sites[indices])
    return criteria.replicated_information(model, sites, sites[indices])


@pytest.mark.parametrize("criterion", ["replicated", "entropy", "unvisited"])
@given(models, generators)
def test_greedy_takes_the_greatest_increment_each_time(criterion, model, rng):
    sites = rng.uniform(0, 2, (9, 2))
    placement = greedy_placement(model, sites, 4, criterion)
    for step, increment in enumerate(placement.increments):
        taken = list(placement.indices[:step])
        options = [i for i in range(9) if criterion == "replicated" or i not in taken]
        best = max(value(criterion, model, sites, [*taken, i]) for i in options)
        assert increment == pytest.approx(best - value(criterion, model, sites, taken), abs=1e-4)
    total = value(criterion, model, sites, placement.indices)
    assert placement.increments.sum() == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize(
    ("criterion", "subsets"),
    [("replicated", combinations_with_replacement), ("unvisited", combinations)],
)
@given(models, generators)
def test_greedy_is_within_the_bound_of_the_brute_force_optimum(criterion, subsets, model, rng):
    sites = rng.uniform(0, 1.5, (8, 2))
    optimum = max(value(criterion, model, sites, subset) for subset in subsets(range(8), 3))
    greedy = greedy_placement(model, sites, 3, criterion).increments.sum()
    assert (1 - 1 / np.e) * optimum <= greedy <= optimum + 1e-4


@given(models, generators)
def test_conjecture_2_3_holds_for_one_reading(model, rng):
    sites = rng.uniform(0, 1, (4, 2))
    anywhere = criteria.ParticleIncrements(model, sites, sites[:0], np.empty((1, 0, 2)))
    best = greedy_placement(model, sites, 1).increments[0]
    assert anywhere(rng.uniform(0, 1, (1, 200, 2))).max() <= best + 1e-6


def test_conjecture_2_3_fails_for_two_readings():
    """Two readings just outside a tight row of sites tell more of it than any two on it."""
    row = np.column_stack([[-0.1, 0.0, 0.1], np.zeros(3)])
    on_sites = max(
        value("replicated", PAPER, row, pair) for pair in combinations_with_replacement(range(3), 2)
    )
    off_sites = criteria.replicated_information(PAPER, row, np.array([[-0.12, 0], [0.12, 0]]))
    assert (on_sites, off_sites) == pytest.approx((7.178, 7.275), abs=1e-3)


@pytest.mark.parametrize(
    ("count", "criterion", "message"),
    [
        (4, "entropy", "4 of 3"),
        (-1, "replicated", "-1"),
        (1, "mi", "one of"),
        (10**9, "replicated", "limit"),
    ],
)
def test_an_impossible_placement_is_refused(count, criterion, message):
    with pytest.raises(GpExplorerError, match=message):
        greedy_placement(PAPER, np.eye(3, 2), count, criterion)
