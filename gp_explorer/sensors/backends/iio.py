"""A magnetometer with a Linux Industrial I/O driver, read through sysfs."""

import contextlib
import errno
import re
from pathlib import Path

import numpy as np

from gp_explorer.sensors.backends.base import OVERFLOW, Clock, DeviceError, Measurement
from gp_explorer.sensors.settings import IioSettings


class IioBackend:
    """gauss = mount matrix @ ((raw + offset) * scale)."""

    unit = "gauss"
    knows_unit = polled = True

    def __init__(self, settings: IioSettings, rate: float) -> None:
        self.name = f"IIO device {settings.device}".strip()
        self._settings = settings
        self._rate = rate
        self._folder = Path()
        self._offset, self._matrix = np.zeros(3), np.eye(3)
        self._previous: list[float] = []

    def open(self) -> None:
        self._folder = self._find()
        self._offset = np.array([self._attribute(axis, "offset", 0.0) for axis in "xyz"])
        scales = [self._attribute(axis, "scale", 1.0) for axis in "xyz"]
        mount = self._numbers("in_magn_mount_matrix", "in_mount_matrix", "mount_matrix")
        if len(mount) not in (0, 9):
            raise DeviceError(f"the mount matrix of {self._folder} is not 3 by 3")
        self._matrix = (np.reshape(mount, (3, 3)) if mount else np.eye(3)) * scales
        self._speed_up()

    def read(self, clock: Clock) -> list[Measurement]:
        start = clock()
        try:
            raw = [float((self._folder / f"in_magn_{axis}_raw").read_text()) for axis in "xyz"]
        except ValueError:
            return []
        except OSError as error:
            if error.errno == errno.ERANGE:
                return [Measurement(start, OVERFLOW)]
            if error.errno in (errno.EAGAIN, errno.EBUSY, errno.ETIMEDOUT):
                return []
            raise
        if raw == self._previous:  # sysfs has no ready flag, and a repeat has a false stamp
            return []
        self._previous = raw
        field = self._matrix @ (raw + self._offset) if any(raw) else np.zeros(3)
        return [Measurement((start + clock()) / 2, field.tolist())]

    def close(self) -> None:
        """No file stays open."""

    def advice(self) -> str:
        return "its values do not change or cannot be read; check that no buffer is enabled on it"

    def _find(self) -> Path:
        root, wanted = Path(self._settings.root), self._settings.device
        folders = sorted(raw.parent for raw in root.glob("*/in_magn_x_raw"))
        names = {folder: _text(folder / "name") for folder in folders}
        matches = [f for f, name in names.items() if wanted in ("", name, f.name)]
        if len(matches) == 1:
            return matches[0]
        found = ", ".join(f"{name} ({folder.name})" for folder, name in names.items()) or "none"
        raise DeviceError(f"iio.device must name one magnetometer in {root}; found: {found}")

    def _attribute(self, axis: str, name: str, default: float) -> float:
        values = self._numbers(f"in_magn_{axis}_{name}", f"in_magn_{name}")
        return values[0] if values else default

    def _numbers(self, *names: str) -> list[float]:
        """The numbers in the first of these files that exists."""
        text = next(filter(None, (_text(self._folder / name) for name in names)), "")
        return [float(word) for word in re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)]

    def _speed_up(self) -> None:
        """Some drivers start at 1 Hz. Without the right to write, the rate stays as it is."""
        for name in ("in_magn_sampling_frequency", "sampling_frequency"):
            current, offered = self._numbers(name), self._numbers(f"{name}_available")
            if current and offered and current[0] < self._rate:
                rate = min((r for r in offered if r >= self._rate), default=max(offered))
                with contextlib.suppress(PermissionError):
                    (self._folder / name).write_text(f"{rate:g}\n")


def _text(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
