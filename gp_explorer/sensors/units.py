"""Units and axes of raw magnetometer numbers."""

import re

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.errors import SettingsError

MICROTESLA_PER = {
    "tesla": 1e6,
    "millitesla": 1e3,
    "gauss": 100.0,
    "microtesla": 1.0,
    "milligauss": 0.1,
    "nanotesla": 1e-3,
}

# Magnitudes that one unit alone explains, given the Earth's 22 to 67 µT and some hard iron.
_TELLTALE_MAGNITUDES = {
    "tesla": (5e-6, 2e-3),
    "millitesla": (0.02, 0.08),
    "gauss": (0.15, 0.8),
    "microtesla": (5.0, 200.0),
    "nanotesla": (1.5e4, 2e5),
}


def infer_unit(magnitude: float) -> str | None:
    """The one unit in which this is a field on Earth, or None."""
    fitting = (
        unit for unit, (low, high) in _TELLTALE_MAGNITUDES.items() if low <= magnitude <= high
    )
    return next(fitting, None)


def unit_advice(magnitude: float, prefix: str) -> str:
    """What readings of this magnitude may be, and the setting that says so."""
    if unit := infer_unit(magnitude):
        advice = f"which looks like {unit}: set {prefix}unit to {unit}"
    elif 0.8 < magnitude < 2:
        advice = (
            f"which may be gauss or a field normalised to 1: set {prefix}unit to gauss, or to "
            f"microtesla with {prefix}scale at the local field's strength (about 50)"
        )
    elif 200 < magnitude < 2000:
        advice = f"which may be milligauss, or microtesla with much hard iron: set {prefix}unit"
    else:
        advice = (
            f"which fits no unit: set {prefix}unit to microtesla and {prefix}scale to the "
            "microtesla that one count stands for"
        )
    return f"the readings' magnitude is {magnitude:.3g}, {advice}"


def axis_matrix(axes: str) -> Array:
    """The signed permutation for a text such as "y,x,-z": the raw axes that become x, y and z."""
    terms = re.findall(r"([+-]?)([xyz])", axes.lower())
    if sorted(name for _, name in terms) != ["x", "y", "z"] or re.search(r"[^-+xyzXYZ, ]", axes):
        raise SettingsError(f"axes must name x, y and z once each, as in y,x,-z, not {axes!r}")
    return np.array([float(f"{sign}1") * np.eye(3)["xyz".index(name)] for sign, name in terms])
