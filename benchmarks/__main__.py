"""Run the named benchmarks, or all of them, each as a process on one core."""

import argparse
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.measuring import print_table, run_module


def main() -> int:
    modules = sorted(Path(__file__).parent.glob("[!_]*.py"))
    known = [path.stem for path in modules if '"__main__"' in path.read_text(encoding="utf-8")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy"))
    print(f"One {platform.machine()} core, Python {platform.python_version()}, {libraries}")
    usages = {}
    for name in names:
        print(f"\n## {name}", flush=True)
        usages[name] = run_module(f"benchmarks.{name}", quiet=False)
    rows = [
        (name, f"{seconds:.0f}", f"{megabytes:.0f}", "failed" if status else "ran")
        for name, (seconds, megabytes, status) in usages.items()
    ]
    print_table("The benchmarks themselves", ["Benchmark", "CPU s", "Peak MB", "Result"], rows)
    return int(any(usage.status for usage in usages.values()))


if __name__ == "__main__":
    sys.exit(main())
