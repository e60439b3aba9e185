"""Figures 1 to 7 of Kemppainen et al., with this project's explorer beside the paper's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gp_explorer.arrays import Array
from gp_explorer.io.map_picture import save_figure
from gp_explorer.sim.paper import PAPER_STALLS, SIDE, Run, World

_COLOURS = {"published": "tab:red", "adaptive": "tab:green", "ideal": "tab:blue"}
Runs = Mapping[str, Sequence[Run]]  # by explorer, one for each seed


def draw_particles(path: Path, number: int, mean: str, runs: Runs) -> None:
    """Figures 1 to 3: the paths and the particles at the end of the first seed's runs."""
    figure = Figure(figsize=(12, 6.6), constrained_layout=True)
    figure.suptitle(f"Figure {number}. Particle distribution, {mean} mean function")
    for panel, explorer in zip(figure.subplots(1, 2), ("published", "adaptive"), strict=True):
        run = runs[explorer][0]
        assert run.particles is not None
        particles = run.particles
        likeliest = np.vstack([particles.shared, particles.recent[particles.weights.argmax()]])
        for poses, colour, label in (
            (np.array(run.odometry), "tab:green", "odometry"),
            (np.array(run.true_path), "black", "true path"),
        ):
            panel.plot([], [], color=colour, lw=1, label=label)
            arrows = *poses[:-1, :2].T, *np.diff(poses[:, :2], axis=0).T
            panel.quiver(*arrows, color=colour, angles="xy", scale_units="xy", scale=1, width=0.002)
        panel.plot(
            *particles.recent[..., :2].reshape(-1, 2).T, ".", c="0.6", ms=3, label="particles"
        )
        panel.plot(*particles.mean_path[:, :2].T, "o", c="tab:red", ms=4, label="expected sites")
        panel.plot(*likeliest[:, :2].T, ".", c="tab:blue", ms=3, label="most likely sites")
        panel.fill([0, SIDE, SIDE, 0], [0, 0, SIDE, SIDE], fill=False, color="0.5", ls=":")
        panel.set(title=f"{explorer}, after {len(run.errors)} iterations", aspect="equal")
        panel.set(xlabel="x, m", ylabel="y, m", xlim=(-1, SIDE + 1), ylim=(-1, SIDE + 1))
        panel.legend(loc="lower center", ncol=3, fontsize="small")
    save_figure(path, figure)


def draw_errors(path: Path, number: int, mean: str, runs: Runs) -> None:
    """Figures 4 to 6: each component's mean squared error against the iteration."""
    figure = Figure(figsize=(13, 4.4), constrained_layout=True)
    figure.suptitle(
        f"Figure {number}. Mean squared errors, {mean} mean function. "
        "Thin lines are seeds, thick ones medians; a cross marks a run's end"
    )
    panels = figure.subplots(1, 3, sharey=True)
    for component, panel in enumerate(panels):
        for explorer, colour in _COLOURS.items():
            curves: list[Array] = [
                np.reshape(r.errors, (-1, 3))[:, component] for r in runs[explorer]
            ]
            for curve in curves:
                steps = np.arange(len(curve)) + 1
                panel.semilogy(steps, curve, color=colour, lw=0.6, alpha=0.5)
                panel.plot(steps[-1:], curve[-1:], "x", color=colour)
            shortest = min(map(len, curves))
            median = np.median([curve[:shortest] for curve in curves], axis=0)
            panel.plot(np.arange(shortest) + 1, median, color=colour, lw=2, label=explorer)
        panel.axvline(PAPER_STALLS[mean], color="0.4", ls=":", label="the paper's stall")
        panel.set(title=f"f{component + 1}", xlabel="Iteration")
        panel.grid(alpha=0.3)
    panels[0].set(ylabel="MSE")
    panels[0].legend(loc="lower left")
    save_figure(path, figure)


def draw_realisation(path: Path, world: World) -> None:
    """Figure 7: the three components' draws, without a mean function."""
    figure = Figure(figsize=(13, 4.3), constrained_layout=True)
    figure.suptitle("Figure 7. Vector field realisation")
    limit = np.abs(world.realisation).max()
    for component, panel in enumerate(panels := figure.subplots(1, 3)):
        values = world.realisation[..., component].T
        image = panel.imshow(
            values, "Spectral_r", vmin=-limit, vmax=limit, origin="lower", extent=(0, SIDE, 0, SIDE)
        )
        panel.set(title=f"f{component + 1}", xlabel="x, m", ylabel="y, m")
    figure.colorbar(image, ax=panels)
    save_figure(path, figure)
