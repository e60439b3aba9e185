"""Saving a calibration. `sensors.calibration` has the format, and reads it."""

from pathlib import Path

from gp_explorer.errors import GpExplorerError
from gp_explorer.io.atomic import write_atomically
from gp_explorer.sensors.calibration import load_calibration
from gp_explorer.sensors.calibration_fit import CalibrationFit


def save_calibration(path: Path, fit: CalibrationFit) -> None:
    """Write atomically. Only a calibration is replaced, and it is kept as FILE.previous."""
    if path.exists() and path.stat().st_size:
        try:
            load_calibration(path)
        except GpExplorerError as error:
            raise GpExplorerError(f"{path} exists, and is left as it is: {error}") from error
        write_atomically(f"{path}.previous", path.read_bytes())
    write_atomically(path, fit.calibration.to_yaml(fit.report()))
