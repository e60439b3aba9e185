"""`gp-explorer export`: a saved map's grid, for other programs."""

import argparse
from pathlib import Path

import numpy as np

from gp_explorer.io.atomic import write_atomically
from gp_explorer.io.config import load_settings
from gp_explorer.io.map_file import load_map
from gp_explorer.io.map_picture import draw_map
from gp_explorer.nodes.settings import NODE_SETTINGS
from gp_explorer.settings import Parameter

RESOLUTION = Parameter("--resolution", 0.1, "the grid's spacing, m", 0.005, 100.0)
REACH = Parameter("--reach", 1.0, "leave out cells farther than this from a reading, m", 0.01, 1e3)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", type=Path, metavar="MAP", help="a saved map.npz")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    for option in (RESOLUTION, REACH):
        description = f"{option.description} (default {option.default:g})"
        parser.add_argument(option.name, type=float, default=option.default, help=description)


def run(arguments: argparse.Namespace) -> None:
    load_settings(arguments.config, "slam_node", NODE_SETTINGS)  # no setting applies; still checked
    resolution, reach = RESOLUTION.checked(arguments.resolution), REACH.checked(arguments.reach)
    saved = load_map(arguments.map)
    grid = saved.field_map().grid(resolution, reach)
    table = np.column_stack([grid.points, grid.mean, grid.deviation])
    rows = "%.4f,%.4f,%.4f,%.4f,%.4f,%.4f\n" * len(table) % tuple(table.ravel().tolist())
    write_atomically(arguments.out / "grid.csv", f"x,y,bx,by,bz,sigma\n{rows}".encode())
    draw_map(arguments.out / "grid.png", grid, {"path": saved.path}, arguments.map.name)
    print(f"Wrote {len(table):,} cells, in metres and µT, to {arguments.out / 'grid.csv'}")
