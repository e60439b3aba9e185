"""Timing, peak memory and tables."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

# A child's peak memory starts at its parent's size, so a small process stands between the two.
_METER = """
import pathlib, resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
pathlib.Path(sys.argv[1]).write_text(f"{sum(used[:2])} {used.ru_maxrss / 1024} {status}")
sys.exit(status)
"""


class Usage(NamedTuple):
    seconds: float  # of processor time
    megabytes: float  # peak resident memory
    status: float


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least processor time of several calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def run_module(*words: object, quiet: bool = True) -> Usage:
    """Run `python -m WORDS` as a process of its own. A quiet one must succeed."""
    stream = subprocess.DEVNULL if quiet else None
    with tempfile.NamedTemporaryFile("r") as report:
        command = [
            sys.executable,
            "-c",
            _METER,
            report.name,
            sys.executable,
            "-m",
            *map(str, words),
        ]
        subprocess.run(command, stdout=stream, stderr=stream, check=quiet)
        return Usage(*map(float, report.read().split()))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header)):
        print(f"| {' | '.join(cells)} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
