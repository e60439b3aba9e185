"""`gp-explorer slam`: map a log."""

import argparse
from pathlib import Path

from gp_explorer.cli.replaying import add_log_arguments, replay, write_summary
from gp_explorer.errors import GpExplorerError
from gp_explorer.geometry import between, compose
from gp_explorer.io.map_file import save_map
from gp_explorer.io.map_picture import draw_map, picture_grid
from gp_explorer.io.tum import write_tum


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_arguments(parser)
    parser.add_argument("--map", type=Path, help="a saved map to find the robot in, and extend")


def run(arguments: argparse.Namespace) -> None:
    log, result = replay(arguments, "mapping")
    out, field_map = arguments.out, result.slam.field_map()
    if arguments.map and not result.tracking.any():
        raise GpExplorerError(f"the robot of {arguments.log} was never found in {arguments.map}")
    kept = save_map(out / "map.npz", result.slam.saved_map(), keep_earlier=True)
    write_tum(out / "trajectory.tum", log.times, result.trajectory)
    write_tum(out / "online.tum", log.times, result.online)
    summary = write_summary(arguments, log, result)
    first = result.tracking.argmax()
    odometry = compose(result.trajectory[first], between(log.odometry[first], log.odometry))
    paths = {"estimate": result.trajectory[first:], "odometry": odometry}
    draw_map(out / "map.png", picture_grid(field_map), paths, arguments.log.name)
    print(f"Mapped {summary['distance_m']:.1f} m of travel. The results are in {out}")
    if kept:
        print(f"The map that was there before is now {kept}")
