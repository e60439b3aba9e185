"""A factor graph with batched factors, solved by sparse least squares."""

from gp_explorer.slam.graph.factor import Factors
from gp_explorer.slam.graph.graph import FactorGraph, Solution, UnconstrainedError
from gp_explorer.slam.graph.losses import Cauchy, GemanMcClure, Huber, Loss
from gp_explorer.slam.graph.standard import (
    Differences,
    LandmarkSightings,
    LinearFactors,
    MotionModel,
    Priors,
    RelativePoses,
)

__all__ = [
    "Cauchy",
    "Differences",
    "FactorGraph",
    "Factors",
    "GemanMcClure",
    "Huber",
    "LandmarkSightings",
    "LinearFactors",
    "Loss",
    "MotionModel",
    "Priors",
    "RelativePoses",
    "Solution",
    "UnconstrainedError",
]
