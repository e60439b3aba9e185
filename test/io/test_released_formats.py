"""Files that a release wrote must open whole in every later one. Never regenerate them."""

from pathlib import Path

import numpy as np

from gp_explorer.io.map_file import load_map
from gp_explorer.sensors.calibration import load_calibration
from gp_explorer.slam.estimator import Slam
from gp_explorer.slam.settings import SlamSettings

RELEASED = Path(__file__).with_name("released")


def test_a_version_1_map(rng):
    saved = load_map(RELEASED / "map_v1.npz")
    assert len(saved.path) == 65
    np.testing.assert_allclose(saved.path[-1], [0.9747, -0.0270, -0.7768], atol=1e-4)
    slam = Slam(SlamSettings(), rng, saved)
    hard_iron = slam.summary()["calibration"]["hard_iron"]
    np.testing.assert_allclose(hard_iron, [3.980, -3.085, 0], atol=1e-3)
    field = slam.field_map().predict(np.array([[1.0, 0.0]]))[0]
    np.testing.assert_allclose(field, [[14.46, 11.71, -48.90]], atol=0.1)


def test_a_version_1_calibration():
    calibration = load_calibration(RELEASED / "calibration_v1.yaml")
    np.testing.assert_allclose(calibration.apply(np.array([14.0, 7, -44])), [11, 9, -45])
