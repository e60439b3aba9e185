"""`gp-explorer localize`: find a log's robot in a saved map."""

import argparse
from pathlib import Path

import numpy as np

from gp_explorer.cli.replaying import add_log_arguments, replay, write_summary
from gp_explorer.errors import GpExplorerError
from gp_explorer.io.map_picture import draw_map, picture_grid
from gp_explorer.io.tum import write_tum


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_arguments(parser)
    parser.add_argument("--map", type=Path, required=True, help="a saved map.npz")


def run(arguments: argparse.Namespace) -> None:
    log, result = replay(arguments, "localization")
    out = arguments.out
    if not result.tracking.any():
        raise GpExplorerError(f"the robot of {arguments.log} was never found in {arguments.map}")
    write_tum(out / "online.tum", log.times, result.online)
    summary = write_summary(arguments, log, result)
    paths = {
        "localised": np.where(result.tracking[:, None], result.online, np.nan),
        "the map's own": result.slam.saved_map().path,
    }
    title = f"{arguments.log.name} in {arguments.map.name}"
    draw_map(out / "localization.png", picture_grid(result.slam.field_map()), paths, title)
    print(
        f"Found the robot after {summary['found_after_m']:.1f} m, and tracked it for "
        f"{summary['tracked_m']:.1f} m of {summary['distance_m']:.1f} m. The results are in {out}"
    )
