"""Draws the README's picture: `python docs/before_after.py LOG PICTURE`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from gp_explorer.io.logs import read_log
from gp_explorer.io.replay import run_log
from gp_explorer.slam.settings import SlamSettings

log = read_log(Path(sys.argv[1]))
trajectory = run_log(log, SlamSettings()).trajectory
vertical = log.readings[:, 2]
low, high = np.nanpercentile(vertical, [2, 98])
figure, axes = plt.subplots(1, 2, figsize=(10, 4.6), constrained_layout=True)
for axis, poses, title in zip(
    axes, (log.odometry, trajectory), ("Wheel odometry", "gp-explorer slam"), strict=True
):
    dots = axis.scatter(*poses[:, :2].T, c=vertical, s=3, cmap="turbo", vmin=low, vmax=high)
    axis.set(title=title, xlabel="x (m)", ylabel="y (m)")
    axis.axis("equal")
figure.colorbar(dots, label="vertical field (µT)")
figure.savefig(sys.argv[2], dpi=100)
