"""Array types. Shapes and units are given where an array is used."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
