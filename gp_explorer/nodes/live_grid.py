"""The grid of a growing map, recomputed only where the map has changed."""

import math

import numpy as np
from scipy.spatial import cKDTree

from gp_explorer.arrays import Array
from gp_explorer.field.map import FieldGrid, FieldMap

_TILE = 2.0  # m
_TOLERANCE = 0.02  # of the length scale and of the field's deviation; a smaller change can wait
_MODEL_TOLERANCE = 0.1  # relative, of the hyperparameters
_INFLUENCE = 1.5  # length scales over which a reading is felt


def reach(field_map: FieldMap) -> float:
    """How far from a reading there are cells, m. Smooth fields are explored in wide lanes."""
    return min(max(_INFLUENCE * field_map.hyperparameters.kernel.length_scale, 1.0), 3.0)


class LiveGrid:
    """A grid of at most about `max_cells`, at `resolution` or a multiple of it."""

    def __init__(self, resolution: float, max_cells: int) -> None:
        self._resolution, self._max_cells = resolution, max_cells
        self._drawn: FieldMap | None = None  # each reading as it was when last drawn
        self._grid = FieldGrid(np.empty((0, 2)), np.empty((0, 3)), np.empty(0), 0.0)

    def update(self, field_map: FieldMap) -> FieldGrid:
        """The grid of this map."""
        points, gaps, resolution = self._cells(field_map)
        old, changed = self._grid, self._changed_sites(field_map, resolution)
        mean, deviation = np.empty((len(points), 3)), np.empty(len(points))
        stale = np.ones(len(points), dtype=bool)
        if changed is not None:
            distance, index = cKDTree(old.points).query(points)
            radius = reach(field_map)
            stale = distance > resolution / 2
            # The further a cell is from its nearest reading, the wider it draws on others.
            to_change = cKDTree(changed).query(points, distance_upper_bound=2 * radius)[0]
            stale |= to_change < gaps + radius
            mean[:], deviation[:] = old.mean[index], old.deviation[index]
        mean[stale], deviation[stale] = field_map.predict(points[stale])
        self._grid = FieldGrid(points, mean, deviation, resolution)
        return self._grid

    def _cells(self, field_map: FieldMap) -> tuple[Array, Array, float]:
        """The cells (n, 2), their distances (n,) from the nearest reading, and their size."""
        tiles = np.unique(np.floor(field_map.sites / _TILE) @ [1, 1j])
        cells = len(tiles) * (_TILE / self._resolution) ** 2
        resolution = self._resolution * max(math.ceil(math.sqrt(cells / self._max_cells)), 1)
        # Squares around the visited tiles, since a bounding box could be kilometres of nothing.
        radius = max(reach(field_map), resolution)
        side = np.arange(math.ceil((_TILE + 2 * radius) / resolution) + 2)
        corners = (_TILE * tiles - radius * (1 + 1j)) / resolution
        corners = np.floor(corners.real) + 1j * np.floor(corners.imag)
        plane = np.unique(corners[:, None, None] + side[:, None] + 1j * side) * resolution
        points = np.column_stack([plane.real, plane.imag])
        gaps = field_map.tree.query(points, distance_upper_bound=radius)[0]
        return points[np.isfinite(gaps)], gaps[np.isfinite(gaps)], resolution

    def _changed_sites(self, new: FieldMap, resolution: float) -> Array | None:
        """Where readings came, left or moved since they were drawn; None for everywhere."""
        old, self._drawn = self._drawn, new
        if old is None or resolution != self._grid.resolution or not len(self._grid.points):
            return None
        count, kernel = len(old.sites), old.hyperparameters.kernel
        slack = _TOLERANCE * math.sqrt(kernel.variance)
        if (
            len(new.sites) < count
            or new.hyperparameters.kernel.name != kernel.name
            or not np.allclose(_model(new), _model(old), rtol=_MODEL_TOLERANCE, atol=0)
            or np.abs(new.mean_field - old.mean_field).max() > 5 * slack
        ):
            return None
        moved = np.hypot(*(new.sites[:count] - old.sites).T) > _TOLERANCE * kernel.length_scale
        moved |= np.abs(new.values[:count] - old.values).max(axis=1) > slack
        sites, values, kept = new.sites.copy(), new.values.copy(), np.flatnonzero(~moved)
        sites[kept], values[kept] = old.sites[kept], old.values[kept]
        self._drawn = FieldMap(sites, values, old.mean_field, old.hyperparameters)
        return np.concatenate([old.sites[moved], new.sites[:count][moved], new.sites[count:]])


def _model(field_map: FieldMap) -> list[float]:
    model = field_map.hyperparameters
    noise = model.noise_variance + model.track_variance
    return [math.sqrt(model.kernel.variance), model.kernel.length_scale, noise**0.25]
