"""A hard- and soft-iron calibration, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError

FORMAT = "gp_explorer calibration"
VERSION = 1
_MAX_FILE_BYTES = 1 << 16


@dataclass(frozen=True)
class Calibration:
    """field = soft_iron @ (reading - hard_iron), in the sensor's axes and µT."""

    hard_iron: Array = field(default_factory=lambda: np.zeros(3))
    soft_iron: Array = field(default_factory=lambda: np.eye(3))

    def apply(self, readings: Array) -> Array:
        """Corrected readings (..., 3)."""
        return (readings - self.hard_iron) @ self.soft_iron.T

    def to_yaml(self, report: Mapping[str, Any]) -> bytes:
        """The file's content. The report is for people, and is not read back."""
        content = {
            "format": FORMAT,
            "version": VERSION,
            "hard_iron": self.hard_iron.round(6).tolist(),
            "soft_iron": self.soft_iron.round(8).tolist(),
            "report": dict(report),
        }
        legend = "# field = soft_iron @ (reading - hard_iron), in the sensor's axes and microtesla"
        text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
        return f"{legend}\n{text}".encode()


def load_calibration(path: Path | str) -> Calibration:
    """Read and check a calibration file."""
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise GpExplorerError(f"{path} is too large to be a calibration file")
        content = yaml.safe_load(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError) as error:
        reason = " ".join(str(error).split())
        raise GpExplorerError(f"cannot read the calibration {path}: {reason}") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise GpExplorerError(f"{path} is not a calibration file: it lacks 'format: {FORMAT}'")
    if content.get("version") != VERSION:
        raise GpExplorerError(
            f"{path} has calibration version {content.get('version')!r}, "
            f"and this gp_explorer reads version {VERSION}"
        )
    soft_iron = _numbers(path, content, "soft_iron", (3, 3))
    gains = np.linalg.svd(soft_iron, compute_uv=False)
    if np.linalg.det(soft_iron) <= 0 or gains.min() < 0.2 or gains.max() > 5:
        raise GpExplorerError(f"{path}: soft_iron must not mirror, nor scale more than five times")
    return Calibration(_numbers(path, content, "hard_iron", (3,)), soft_iron)


def _numbers(path: Path, content: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    refusal = f"{path}: {key} must hold {' by '.join(map(str, shape))} finite numbers"
    try:
        values = np.array(content.get(key), dtype=float)
    except (TypeError, ValueError) as error:
        raise GpExplorerError(f"{refusal}: {error}") from error
    if values.shape != shape or not np.isfinite(values).all():
        raise GpExplorerError(f"{refusal}, not {content.get(key)!r}")
    return values
