"""What `slam` and `localize` share."""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gp_explorer.cli.results import make_folder, write_json
from gp_explorer.io.config import load_settings
from gp_explorer.io.logs import Log, read_log
from gp_explorer.io.map_file import load_map
from gp_explorer.io.replay import Run, run_log
from gp_explorer.nodes.settings import NODE_SETTINGS


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help="a CSV log, or a ROS 2 or ROS 1 bag")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--calibration", type=Path, metavar="FILE", help="written by `gp-explorer calibrate`"
    )


def replay(arguments: argparse.Namespace, mode: str) -> tuple[Log, Run]:
    """Check every input and the output folder, and only then run the log."""
    settings = load_settings(arguments.config, "slam_node", NODE_SETTINGS)
    # A log holds no fixes to wait for.
    settings = dataclasses.replace(settings, mode=mode, known_poses=False)
    stream = settings.input
    if arguments.calibration:
        stream = dataclasses.replace(stream, calibration_file=str(arguments.calibration))
    saved_map = load_map(arguments.map) if arguments.map else None
    log = read_log(arguments.log, stream, settings.odom_frame_id, settings.base_frame_id)
    make_folder(arguments.out)
    for note in log.notes:
        print(f"note: {note}", file=sys.stderr)
    pause = 0.1 if sys.stderr.isatty() else 10.0  # s; a captured stderr keeps every redraw
    with tqdm(desc=mode, total=len(log.times), unit=" rows", mininterval=pause) as bar:
        return log, run_log(log, settings, arguments.seed, saved_map, bar.update)


def write_summary(arguments: argparse.Namespace, log: Log, run: Run) -> dict[str, Any]:
    """Write `summary.json`. It holds no timing, so that the same input gives the same file."""
    steps = np.linalg.norm(
        np.diff(log.odometry[:, :2], axis=0, prepend=log.odometry[:1, :2]), axis=1
    )
    found = run.tracking.any()
    summary = {
        "log": arguments.log.name,
        "seed": arguments.seed,
        "rows": len(log.times),
        "duration_s": float(np.diff(log.times).clip(0).sum()),
        "distance_m": float(steps.sum()),
        "tracked_m": float(steps[run.tracking].sum()),
        "found_after_m": float(steps[: run.tracking.argmax()].sum()) if found else None,
        "notes": log.notes,
        **run.slam.summary(),
    }
    write_json(arguments.out / "summary.json", summary)
    return summary
