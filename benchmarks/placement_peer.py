"""Runs one method of sgptools, in an interpreter that has it: JSON in, JSON out."""

import json
import sys
import time

import gpflow
import numpy as np
from sgptools.core.transformations import Transform
from sgptools.methods import get_method

task = json.load(sys.stdin)
sites = np.array(task["sites"])
# gpflow's kernel has a factor 2 in its exponent that the paper's lacks.
kernel = gpflow.kernels.SquaredExponential(task["variance"], task["length_scale"] / np.sqrt(2))
times = []
for _ in range(task["repeats"]):  # the first run also pays for TensorFlow's start
    np.random.seed(0)  # noqa: NPY002
    start = time.process_time()
    method = get_method(task["method"])(
        task["count"], sites, kernel, task["noise"], transform=Transform(), X_candidates=sites
    )
    chosen = method.optimize(**task["options"])
    times.append(time.process_time() - start)
print(json.dumps({"seconds": min(times), "chosen": np.reshape(chosen, (-1, 2)).tolist()}))
