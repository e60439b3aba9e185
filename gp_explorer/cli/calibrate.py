"""`gp-explorer calibrate`: hard and soft iron from a log, and a check for motor interference."""

import argparse
import contextlib
import dataclasses
import sys
from pathlib import Path

from gp_explorer.errors import GpExplorerError
from gp_explorer.io.calibration_file import save_calibration
from gp_explorer.io.config import load_settings
from gp_explorer.io.logs import read_log, read_uncalibrated
from gp_explorer.nodes.settings import NODE_SETTINGS
from gp_explorer.sensors.calibration_fit import fit_calibration
from gp_explorer.sensors.interference import check_interference


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help="a CSV log, or a ROS 2 or ROS 1 bag")
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--out", type=Path, metavar="FILE", help="fit a spin or a tumble into FILE")
    task.add_argument(
        "--check-motors",
        action="store_true",
        help="compare parked with driving readings, in a log of starts and stops",
    )


def run(arguments: argparse.Namespace) -> None:
    node = load_settings(arguments.config, "slam_node", NODE_SETTINGS)
    settings = dataclasses.replace(node.input, calibration_file="")
    frames = node.odom_frame_id, node.base_frame_id
    if arguments.check_motors:
        log = read_log(arguments.log, settings, *frames)
        _say(log.notes)
        print(check_interference(log.times, log.odometry, log.readings).describe())
        return
    notes: list[str] = []
    readings = read_uncalibrated(arguments.log, settings, notes)
    _say(notes)
    odometry = None
    with contextlib.suppress(GpExplorerError):  # a calibration can do without
        odometry = read_log(arguments.log, settings, *frames).odometry
    try:
        fit = fit_calibration(readings, odometry)
    except GpExplorerError as error:
        raise GpExplorerError(f"{arguments.log}: {error}") from error
    save_calibration(arguments.out, fit)
    print(fit.describe())
    print(
        f"Saved to {arguments.out}. Give it to magnetometer_node as calibration_file or, for "
        "another driver's readings, to slam_node as input.calibration_file."
    )


def _say(notes: list[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
