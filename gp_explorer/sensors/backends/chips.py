"""Register maps of the I2C magnetometers."""

from dataclasses import dataclass
from typing import Literal

Write = tuple[int, int]  # register, value


@dataclass(frozen=True)
class Chip:
    name: str
    addresses: tuple[int, ...]
    identity: tuple[int, int]  # register, value
    reset: Write  # which stops measuring
    configuration: tuple[Write, ...]  # read back, to notice a brown-out
    rates: dict[float, Write]  # Hz, ascending
    start: tuple[Write, ...]
    ready: tuple[int, int]  # register, mask
    data: tuple[int, int]  # first register, bytes to read
    counts_per_microtesla: float
    bytes_per_axis: int = 2
    byte_order: Literal["little", "big"] = "little"
    overflow_in_status: int = 0  # mask
    overflow_in_last_byte: int = 0  # mask
    look_alikes: str = ""


RM3100 = Chip(
    "RM3100",
    addresses=(0x20, 0x21, 0x22, 0x23),
    identity=(0x36, 0x22),
    reset=(0x01, 0x00),
    # A cycle count of 200 on each axis, on which the gain depends.
    configuration=((0x04, 0), (0x05, 200), (0x06, 0), (0x07, 200), (0x08, 0), (0x09, 200)),
    rates={18: (0x0B, 0x97), 37: (0x0B, 0x96), 75: (0x0B, 0x95), 150: (0x0B, 0x94)},
    start=((0x01, 0x71),),
    ready=(0x34, 0x80),
    data=(0x24, 9),
    counts_per_microtesla=75.0,
    bytes_per_axis=3,
    byte_order="big",
)

# At ±8 G, because the hard iron of a robot can saturate ±2 G. Oversampling is 512.
QMC5883L = Chip(
    "QMC5883L",
    addresses=(0x0D,),
    identity=(0x0D, 0xFF),
    reset=(0x0A, 0x80),
    configuration=((0x0B, 0x01),),
    rates={10: (0x09, 0x11), 50: (0x09, 0x15), 100: (0x09, 0x19), 200: (0x09, 0x1D)},
    start=(),
    ready=(0x06, 0x01),
    data=(0x00, 6),
    counts_per_microtesla=30.0,
    overflow_in_status=0x02,
    look_alikes="; boards sold as GY-271 or HMC5883L may hold an HMC5883L (at 0x1e) or a "
    "QMC5883P (at 0x2c) instead, which this driver does not read",
)

# At ±4 G, in ultra-high performance, with block update. Bit 7 of 0xA8 asks for a burst.
LIS3MDL = Chip(
    "LIS3MDL",
    addresses=(0x1C, 0x1E),
    identity=(0x0F, 0x3D),
    reset=(0x21, 0x04),
    configuration=((0x21, 0x00), (0x23, 0x0C), (0x24, 0x40), (0x22, 0x00)),
    rates={10: (0x20, 0x70), 20: (0x20, 0x74), 40: (0x20, 0x78), 80: (0x20, 0x7C)},
    start=(),
    ready=(0x27, 0x08),
    data=(0xA8, 6),
    counts_per_microtesla=68.42,
    look_alikes="; an HMC5883L also answers at 0x1e",
)

# A read must end with the second status register, two bytes after the data, to free the next.
AK09916 = Chip(
    "AK09916",
    addresses=(0x0C,),
    identity=(0x01, 0x09),
    reset=(0x32, 0x01),
    configuration=(),
    rates={10: (0x31, 0x02), 20: (0x31, 0x04), 50: (0x31, 0x06), 100: (0x31, 0x08)},
    start=(),
    ready=(0x10, 0x01),
    data=(0x11, 8),
    counts_per_microtesla=1 / 0.15,
    overflow_in_last_byte=0x08,
)

CHIPS = {
    "rm3100": RM3100,
    "qmc5883l": QMC5883L,
    "lis3mdl": LIS3MDL,
    "icm20948": AK09916,
    "ak09916": AK09916,
}
