"""How wrong the map is expected to be, site by site.

The variance is exact within a tile, given the readings in and around it. It is then scaled by the
local roughness, because one stationary kernel does not describe a real floor.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import cKDTree

from gp_explorer.arrays import Array
from gp_explorer.explore.policy import Situation, near_any
from gp_explorer.field.cells import cell_numbers, group_by_cell
from gp_explorer.field.kernels import Hyperparameters, Kernel
from gp_explorer.field.posterior import Posterior, reading_noise
from gp_explorer.field.predictor import Predictor
from gp_explorer.geometry import rotate

_SCALE_RANGE = (0.3, 2.0)  # m; the first metres can give any length scale
_SITES_PER_SCALE = 2.2
_MAX_SITES = 60_000
_LEAST_READINGS = 20  # to judge the roughness by
_TRIED = 0.2  # length scales; a goal this near a track or an earlier goal adds too little
_NOISE_FLOOR = 0.5  # of a reading's noise variance; more readings do little for a smaller error
_TILE = 4.0  # length scales a side
_HALO = 1.5  # length scales around a tile
_POSE_NOISE = 0.005  # of the field's variance: what a centimetre or two costs a reading
_READINGS_PER_SCALE = 2.5
_GAP = 0.6  # length scales from a reading to those that predict it; as from mid-lane to a track
_WIDTHS = (6.0, 2.0)  # of the roughness's smoothing, in thirds of a length scale
_CHANCE_UNEVENNESS = 0.4  # deviation over mean of the roughness found in a stationary field
_LEAST_ROUGHNESS = 0.03  # so that smooth ground still gets a look


@dataclass(frozen=True)
class Survey:
    """The sites that the robot can serve, and the state of the map at each."""

    hyperparameters: Hyperparameters  # as used for planning
    scale: float  # m, the length over which the field changes
    track: Array  # (k, 2), the belief's readings, then the way from there to the robot
    rows: Array  # (m,), of the track, thinned
    sites: Array  # (n, 2)
    variance: Array  # (n,), µT², under the stationary kernel
    roughness: Array  # (n,), the factor on that variance
    field_variance: float  # µT², of the field over the floor
    targets: Array  # (n, 2), as near to each site as the robot may drive
    lengths: Array  # (n,), of the routes there, m
    open: Array  # (n,), whether a goal there is possible and could do any good

    @property
    def errors(self) -> Array:
        """Expected squared errors (n,), µT²."""
        return self.roughness * self.variance

    @property
    def map_error(self) -> float:
        """Expected RMS error, as a share of the field's deviation."""
        return self.error_over(slice(None))

    def error_over(self, sites: Array | slice) -> float:
        """`map_error` over some of the sites; 1 for none."""
        errors = self.errors[sites]
        return float(min(np.sqrt(errors.mean() / self.field_variance), 1)) if len(errors) else 1.0

    def rows_around(self, points: Array) -> Array:
        """The rows of the track that bear on a patch of points (n, 2)."""
        return self.rows[_around(self.track[self.rows], points, _HALO * self.scale)]


def take_survey(situation: Situation, site_spacing: float = 0.0) -> Survey:
    """Survey the floor. Without a spacing, that of the sites follows the length scale."""
    belief, roadmap, position = situation.belief, situation.roadmap, situation.pose[:2]
    hyperparameters, scale = _planning_model(belief.hyperparameters)
    extent = roadmap.free_space.high - roadmap.free_space.low
    spacing = max(
        min(scale / _SITES_PER_SCALE, extent.min() / 3), np.sqrt(extent.prod() / _MAX_SITES)
    )
    sites = roadmap.free_space.grid(site_spacing or spacing)
    lengths = roadmap.routes_from(position).lengths
    nodes = roadmap.serving_nodes(sites, np.isfinite(lengths))
    served = (nodes >= 0) & ~near_any(sites, situation.abandoned)
    sites, targets, lengths = sites[served], roadmap.nodes[nodes[served]], lengths[nodes[served]]

    path = belief.mean_path()
    points, values = path[:, :2], rotate(belief.readings, path[:, 2])
    track = np.concatenate([points, np.linspace(belief.pose[:2], position, 6)])
    rows = _thinned(track, scale)
    variance = _tiled_variance(hyperparameters, scale, track[rows], sites)
    roughness, field_variance = np.ones(len(sites)), hyperparameters.kernel.variance
    if len(points) >= _LEAST_READINGS and len(sites):
        roughness = _roughness(hyperparameters, scale, points, values - belief.mean_field, sites)
        field_variance = _field_variance(points, values, sites) + 1e-12

    tried = np.concatenate([track, situation.reached])
    untried = np.isinf(cKDTree(tried).query(targets, distance_upper_bound=_TRIED * scale)[0])
    is_open = untried & ~near_any(targets, situation.set_aside)
    is_open &= roughness * variance > _NOISE_FLOOR * reading_noise(belief.hyperparameters)
    is_open &= np.hypot(*(targets - position).T) >= situation.least_step
    return Survey(
        hyperparameters,
        scale,
        track,
        rows,
        sites,
        variance,
        roughness,
        field_variance,
        targets,
        lengths,
        is_open,
    )


def _tiled_variance(
    hyperparameters: Hyperparameters, scale: float, readings: Array, sites: Array
) -> Array:
    variance = np.empty(len(sites))
    for tile in group_by_cell(sites, _TILE * scale):
        near = readings[_around(readings, sites[tile], _HALO * scale)]
        variance[tile] = Posterior(hyperparameters, near).variance(sites[tile])
    return np.maximum(variance, 0)


def _planning_model(learnt: Hyperparameters) -> tuple[Hyperparameters, float]:
    """Hyperparameters that are safe to plan with, and the l of an equally curved paper's kernel."""
    kernel: Kernel = learnt.kernel
    scale = float(np.sqrt(-kernel.variance / kernel.slope(np.array(kernel.variance))))
    limited = float(np.clip(scale, *_SCALE_RANGE))
    kernel = replace(kernel, length_scale=kernel.length_scale * limited / scale)
    return Hyperparameters(kernel, reading_noise(learnt) + _POSE_NOISE * kernel.variance), limited


def _thinned(track: Array, scale: float) -> Array:
    """The rows of as many readings as the field needs along a track, none on top of another."""
    travel = np.cumsum(np.hypot(*np.diff(track, axis=0, prepend=track[:1]).T))
    rows = np.unique(travel // (scale / _READINGS_PER_SCALE), return_index=True)[1]
    return np.sort(rows[np.unique(cell_numbers(track[rows], scale / 6), return_index=True)[1]])


def _around(readings: Array, points: Array, halo: float) -> Array:
    (left, bottom), (right, top) = points.min(axis=0) - halo, points.max(axis=0) + halo
    x, y = readings.T
    return (x >= left) & (x <= right) & (y >= bottom) & (y <= top)


def _field_variance(points: Array, values: Array, sites: Array) -> float:
    """Each site stands in with its nearest reading, since the path dwells where it is rough."""
    nearest = cKDTree(points).query(sites[:: len(sites) // 2000 + 1])[1]
    return float(np.var(values[nearest], axis=0).mean())


def _roughness(
    hyperparameters: Hyperparameters, scale: float, path: Array, anomalies: Array, sites: Array
) -> Array:
    """Around each site, the squared errors of bridging a gap in the track over those expected.

    Neighbours come from the same stretch of track, so pose errors do not pass for roughness.
    """
    step = np.median(np.hypot(*np.diff(path, axis=0).T))
    stride = int(np.clip(round(_GAP * scale / max(step, 1e-3)), 1, len(path) // 8))
    middles = np.arange(2 * stride, len(path) - 2 * stride)
    rows = middles[:, None] + stride * np.array([-2, -1, 1, 2, 0])
    predictor = Predictor(hyperparameters, path[rows])
    errors = np.mean((anomalies[middles] - predictor.mean(anomalies[rows[:, :-1]])) ** 2, axis=1)
    expected = predictor.variance

    everything = np.concatenate([path[middles], sites])
    cells = np.rint((everything - everything.min(axis=0)) / (scale / 3)).astype(int)
    shape = tuple(cells.max(axis=0) + 1)
    at_reading, at_site = np.split(np.ravel_multi_index(tuple(cells.T), shape), [len(middles)])
    sums = np.stack([np.bincount(at_reading, v, np.prod(shape)) for v in (errors, expected)])
    # Each width shrinks towards the one before, by as much as a short stretch of track weighs.
    roughness = (errors.sum() + 5 * expected.mean()) / (expected.sum() + 5 * expected.mean())
    for width in _WIDTHS:
        smooth = gaussian_filter(sums.reshape(2, *shape), (0, width, width), mode="constant")
        found, wanted = smooth.reshape(2, -1)[:, at_site] * 2 * np.pi * width**2
        prior = expected.mean() * scale / max(step, 1e-3)
        roughness = (found + prior * roughness) / (wanted + prior)
    # Where roughness varies more than chance makes it, worse may hide between the tracks.
    unevenness = np.std(roughness) / max(np.mean(roughness), 1e-12) - _CHANCE_UNEVENNESS
    return np.maximum(roughness * (1 + 0.5 * np.clip(unevenness, 0, 2)), _LEAST_ROUGHNESS)
