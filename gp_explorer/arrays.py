"""Array types. Shapes and units are given where an array is used."""

import numpy as np

Array = np.ndarray  # numpy 1.21 cannot subscript it
