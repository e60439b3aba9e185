import numpy as np
import pytest

from gp_explorer.errors import GpExplorerError
from gp_explorer.field.kernels import Hyperparameters, Kernel
from gp_explorer.field.map import FieldMap
from gp_explorer.field.means import FunctionMean, LinearMean, SineMean, constant_mean, map_mean

MODEL = Hyperparameters(Kernel("squared_exponential", 25.0, 1.0), 1e-4)
SINE = SineMean(20.0, 1.0)


def test_the_papers_means_in_metres():
    point = np.array([1.0, 2.0])
    assert np.allclose(SINE(point), 20 * np.sin(0.001 * 1000) + 20 * np.sin(0.001 * 2000))
    assert np.allclose(LinearMean(np.array([10.0, 10.0]))(point), 0.01 * 1000 + 0.01 * 2000)
    assert np.array_equal(constant_mean(np.array([1.0, 2.0, 3.0]))(point), [1, 2, 3])


@pytest.mark.parametrize("mean", [SINE, LinearMean(np.arange(6.0).reshape(3, 2)), constant_mean(3)])
def test_gradients_match_finite_differences(mean, rng):
    points = rng.uniform(-3, 3, (4, 5, 2))
    assert mean.gradient(points).shape == (4, 5, 3, 2)
    assert np.allclose(mean.gradient(points), FunctionMean(mean).gradient(points), atol=1e-5)


def test_an_earlier_map_gives_its_field_and_slope(rng):
    sites, points = np.mgrid[0:4:0.25, 0:4:0.25].reshape(2, -1).T, rng.uniform(1, 3, (20, 2))
    mean = map_mean(FieldMap(sites, SINE(sites), SINE(sites).mean(axis=0), MODEL))
    assert np.allclose(mean(points), SINE(points), atol=0.1)
    assert np.allclose(mean.gradient(points), SINE.gradient(points), atol=0.5)
    with pytest.raises(GpExplorerError, match="without readings"):
        map_mean(FieldMap(sites[:0], np.empty((0, 3)), np.zeros(3), MODEL))
