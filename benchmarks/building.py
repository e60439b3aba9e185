"""Mapping, localising, exporting, saving and loading, from a room to a 100 m by 100 m floor."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table, run_module
from benchmarks.wander import wander, write_csv
from gp_explorer.io.map_file import load_map, save_map
from gp_explorer.sim.scoring import align_path

SEED = 21
FLOORS = {100: 10.0, 1_000: 1000**0.5, 10_000: 100.0}  # metres driven: side, at a metre a m²
RECORDINGS = Path(os.environ.get("GP_EXPLORER_DATA", Path(__file__).parents[2] / "shared/data"))
TIMING = ["CPU s", "Times real time", "Peak MB"]


def command(name: str, log: Path, out: Path, *options: object) -> tuple[dict, list[str]]:
    """Run a command on a log, and return its summary and the cells under `TIMING`."""
    usage = run_module("gp_explorer", name, log, "--out", out, *options)
    summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    speed = summary["duration_s"] / usage.seconds
    return summary, [f"{usage.seconds:.1f}", f"{speed:.0f}", f"{usage.megabytes:.0f}"]


def mapping(folder: Path) -> Iterator[list[str]]:
    for name in ("apartment_2011-03-27.csv", "discus_2011-01-05.csv"):
        if (path := RECORDINGS / "oulu" / name).exists():
            summary, timing = command("slam", path, folder / path.stem)
            yield [f"{name}, {summary['distance_m']:.0f} m", *timing, ""]
    for metres, side in FLOORS.items():
        log, truth = wander(side, metres, SEED)
        out = folder / str(metres)
        timing = command("slam", write_csv(folder / "log.csv", log), out)[1]
        error = align_path(np.loadtxt(out / "trajectory.tum")[:, 1:], truth)[1]
        yield [f"Simulated, {metres:,} m on {side:.0f} m by {side:.0f} m", *timing, f"{error:.3f}"]


def localizing(folder: Path) -> Iterator[list[str]]:
    """Three runs of 100 m on each floor, from places along the mapping run."""
    for metres, side in FLOORS.items():
        path, truth = folder / str(metres), wander(side, metres, SEED)[1]
        for run, start in enumerate(truth[len(truth) // 4 :: len(truth) // 4][:3]):
            log, poses = wander(side, 101 + run, SEED, start=tuple(start + np.array([0, 0, 1])))
            out, csv = folder / "localized", write_csv(folder / "log.csv", log)
            summary, timing = command("localize", csv, out, "--map", path / "map.npz")
            half = len(poses) // 2
            error = align_path(np.loadtxt(out / "online.tum")[half:, 1:], poses[half:])[1]
            found = f"{summary['found_after_m']:.1f}"
            tracked = f"{summary['tracked_m'] / summary['distance_m']:.0%}"
            yield [f"{side:.0f} m by {side:.0f} m", *timing, found, tracked, f"{error:.3f}"]


def files(folder: Path) -> Iterator[list[str]]:
    for metres, side in FLOORS.items():
        path = folder / str(metres) / "map.npz"
        start = time.perf_counter()  # wall time, since the wait for the disk counts
        saved = load_map(path)
        loaded = time.perf_counter()
        save_map(folder / "copy.npz", saved)
        seconds = time.perf_counter() - loaded, loaded - start
        export = run_module("gp_explorer", "export", path, "--out", folder)
        yield [
            f"{side:.0f} m by {side:.0f} m",
            f"{path.stat().st_size / 1e6:.2f}",
            *(f"{1000 * value:.1f}" for value in seconds),
            f"{export.seconds:.1f}",
            f"{export.megabytes:.0f}",
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table("gp-explorer slam", ["Log", *TIMING, "RMS error, m"], mapping(Path(scratch)))
        print_table(
            "gp-explorer localize, 100 m from an unknown start",
            ["Map", *TIMING, "Found after, m", "Tracked", "RMS error of the second half, m"],
            localizing(Path(scratch)),
        )
        print_table(
            "Map files",
            ["Map", "MB", "Save, ms", "Load, ms", "export, CPU s", "export, peak MB"],
            files(Path(scratch)),
        )
