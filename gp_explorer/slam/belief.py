"""What the SLAM hands to the explorer."""

from dataclasses import dataclass

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters
from gp_explorer.geometry import mean_pose

BELIEF_VERSION = 1


@dataclass(frozen=True)
class Belief:
    """Weighted paths and their readings, in the map's frame, thinned to a bounded size.

    All particles share the first m poses; each has its own last w. The last pose is the newest
    keyframe's. A belief with no readings yet has m = w = 0.
    """

    shared_path: Array  # (m, 3), poses of the sensor
    recent_paths: Array  # (q, w, 3)
    weights: Array  # (q,), summing to one
    readings: Array  # (m + w, 3), calibrated, in the robot's frame, µT
    travel: Array  # (m + w,), the odometer at each reading, m
    mean_field: Array  # (3,), µT
    hyperparameters: Hyperparameters
    pose: Array  # (3,), the robot's
    pose_covariance: Array  # (3, 3)
    revision: int = 0  # rises whenever the graph moves past poses or hyperparameters change

    def mean_path(self) -> Array:
        """The expected path (m + w, 3): the paper's E(Xᵏ)."""
        return np.concatenate([self.shared_path, mean_pose(self.recent_paths, self.weights)])
