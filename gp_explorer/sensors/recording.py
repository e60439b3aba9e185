"""A short stretch of live readings and odometry, for a calibration or a check."""

from dataclasses import dataclass, field

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.sensors.settings import StreamSettings
from gp_explorer.sensors.stream import SensorStream


@dataclass(frozen=True)
class Recording:
    readings: list[tuple[float, ...]] = field(default_factory=list)  # time, then µT
    poses: list[tuple[float, ...]] = field(default_factory=list)  # time, x, y, heading

    def fields(self) -> Array:
        """Every reading (n, 3)."""
        return np.array(self.readings).reshape(-1, 4)[:, 1:]

    def paired(self) -> tuple[Array, Array, Array]:
        """Times (N,), odometry (N, 3) and readings (N, 3), as in a log."""
        stream = SensorStream(StreamSettings(unit="microtesla", max_field=1e4), "microtesla")
        events = [(row[0], False, row[1:]) for row in self.readings]
        events += [(row[0], True, row[1:]) for row in self.poses]
        rows = []
        for time, is_pose, values in sorted(events):
            if is_pose:
                stream.add_odometry(time, values)
            else:
                stream.add_reading(time, values)
            rows += stream.pop_rows()
        table = np.array(rows).reshape(-1, 8)
        return table[:, 0], table[:, 1:4], table[:, 4:7]
