"""One BLAS thread: the matrices are small, so more only spin, and a robot needs its cores."""

import os


def use_one_thread() -> None:
    """Takes effect when numpy loads, so call it first. The user's own setting stands."""
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
