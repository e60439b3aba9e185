"""`gp-explorer paper`: the three experiments of Kemppainen et al."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from gp_explorer.cli import paper_figures
from gp_explorer.cli.results import make_folder, write_json
from gp_explorer.errors import GpExplorerError
from gp_explorer.explore.weighting import WEIGHTINGS
from gp_explorer.io.config import load_settings
from gp_explorer.nodes.settings import NODE_SETTINGS
from gp_explorer.sim import paper

_MAX_SEEDS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument("--seeds", type=int, default=5, help="how many, from --seed up (default 5)")
    parser.add_argument(
        "--iterations", type=int, default=paper.ITERATIONS, help="at most, in a run (default 256)"
    )
    parser.add_argument(
        "--weighting", choices=WEIGHTINGS, default="iterative", help="of the published filter"
    )


def run(arguments: argparse.Namespace) -> None:
    load_settings(arguments.config, "explorer_node", NODE_SETTINGS)  # checked; the paper sets all
    for name, limit in (("seeds", _MAX_SEEDS), ("iterations", 2 * paper.ITERATIONS)):
        if not 1 <= (value := getattr(arguments, name)) <= limit:
            raise GpExplorerError(f"--{name} must be from 1 to {limit}, not {value}")
    out, seeds = arguments.out, range(arguments.seed, arguments.seed + arguments.seeds)
    make_folder(out)
    summary: dict[str, Any] = {}
    for number, name in enumerate(paper.MEANS, start=1):
        runs: dict[str, list[paper.Run]] = {}
        for seed in seeds:
            trial = paper.run_all(name, seed, arguments.iterations, arguments.weighting)
            for explorer, result in trial.items():
                runs.setdefault(explorer, []).append(result)
            outcomes = [
                f"{explorer} {len(result.errors)} iterations, MSE {np.mean(result.errors[-1:]):.2f}"
                for explorer, result in trial.items()
            ]
            print(f"{name}, seed {seed}: {'; '.join(outcomes)}", flush=True)
        summary[name] = {explorer: _summarise(results) for explorer, results in runs.items()}
        summary[name]["published"]["paper_iterations"] = paper.PAPER_STALLS[name]
        stall = np.median(summary[name]["published"]["iterations"])
        print(
            f"{name}: published stalls after {stall:g} "
            f"iterations at the median; the paper reports about {paper.PAPER_STALLS[name]}"
        )
        paper_figures.draw_particles(out / f"figure{number}.png", number, name, runs)
        paper_figures.draw_errors(out / f"figure{number + 3}.png", number + 3, name, runs)
    paper_figures.draw_realisation(
        out / "figure7.png", paper.World(paper.MEANS["constant"], seeds[0])
    )
    write_json(out / "summary.json", summary)
    print(f"The results are in {out}")


def _summarise(runs: list[paper.Run]) -> dict[str, Any]:
    return {
        "iterations": [len(result.errors) for result in runs],
        "mse": [[round(float(errors.mean()), 6) for errors in result.errors] for result in runs],
        "greatest_alpha": [round(max(result.alphas, default=0.0), 2) for result in runs],
    }
