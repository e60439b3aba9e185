"""Thin ROS 2 shells. No other package imports ROS."""

import os

# Read when numpy loads. The matrices are small, and the robot needs its other cores.
for _variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")
