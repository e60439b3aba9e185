"""Trajectories in the TUM format: lines of `t x y z qx qy qz qw`."""

from pathlib import Path

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.io.atomic import write_atomically


def write_tum(path: Path | str, times: Array, poses: Array) -> None:
    """Write planar poses (n, 3). The times (n,) read back exactly."""
    half = poses[:, 2] / 2
    table = np.column_stack([times, poses[:, :2], np.sin(half), np.cos(half)])
    text = "%r %.6f %.6f 0 0 0 %.9f %.9f\n" * len(table) % tuple(table.ravel().tolist())
    write_atomically(path, text.encode())
