import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gp_explorer.errors import GpExplorerError
from gp_explorer.geometry import rotate
from gp_explorer.io.calibration_file import save_calibration
from gp_explorer.sensors.calibration import load_calibration
from gp_explorer.sensors.calibration_fit import fit_calibration
from gp_explorer.sensors.interference import check_interference
from gp_explorer.sensors.settings import StreamSettings
from gp_explorer.sensors.stream import SensorStream

EARTH = np.array([15.0, 5.0, -45.0])
HARD_IRON = np.array([40.0, -25.0, 12.0])
FLAT_IRON = np.array([[1.1, 0.06, 0], [0.06, 0.92, 0], [0, 0, 1]])
SOFT_IRON = FLAT_IRON + np.array([[0, 0, 0.03], [0, 0, -0.05], [0.03, -0.05, 0]])


def spin(rng, turns=2.0, noise=0.1, count=600):
    field = rotate(np.tile(EARTH, (count, 1)), -np.linspace(0, 2 * np.pi * turns, count))
    return field @ FLAT_IRON + HARD_IRON + rng.normal(0, noise, (count, 3))


def tumble(rng, count=600):
    directions = rng.normal(size=(count, 3))
    field = 48 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return field @ SOFT_IRON + HARD_IRON + rng.normal(0, 0.1, (count, 3))


def test_a_tumble_gives_hard_and_soft_iron(rng):
    fit = fit_calibration(tumble(rng))
    restored = fit.calibration.soft_iron @ SOFT_IRON
    assert fit.calibration.hard_iron == pytest.approx(HARD_IRON, abs=0.05)
    assert restored == pytest.approx(restored[0, 0] * np.eye(3), abs=0.002)
    assert fit.coverage == 1
    assert fit.residual == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize(("turns", "noise"), [(2, 0.0), (1, 0.1), (0.85, 0.1), (3, 1.2)])
def test_a_spin_calibrates_the_plane_and_says_that_z_is_not_seen(rng, turns, noise):
    fit = fit_calibration(spin(rng, turns, noise))
    assert fit.calibration.hard_iron == pytest.approx([40, -25, 0], abs=0.05 + 0.2 * noise)
    assert fit.calibration.soft_iron[2] == pytest.approx([0, 0, 1])
    corrected = fit.calibration.apply(spin(rng, noise=0))
    assert np.hypot(*corrected[:, :2].T).std() < 0.001 + 0.25 * noise  # three standard errors
    assert "z is not calibrated" in fit.describe()


@pytest.mark.parametrize("pitch", [90, 35])
def test_a_sensor_on_its_side_or_on_a_slope_is_calibrated_in_its_own_plane(rng, pitch):
    mount = Rotation.from_euler("y", pitch, degrees=True).as_matrix()
    fit = fit_calibration(spin(rng) @ mount)
    assert mount @ fit.calibration.hard_iron == pytest.approx([40, -25, 0], abs=0.1)


@pytest.mark.parametrize("motion", [spin, tumble])
def test_a_long_rest_and_stray_readings_change_little(rng, motion):
    readings = motion(rng)
    readings[::25] += rng.normal(0, 30, readings[::25].shape)
    readings[7], readings[9] = np.nan, 900
    rest = readings[1] + rng.normal(0, 0.1, (20_000, 3))
    fit = fit_calibration(np.concatenate([rest, readings]))
    assert fit.calibration.hard_iron[:2] == pytest.approx(HARD_IRON[:2], abs=0.1)


@pytest.mark.parametrize(
    "readings",
    [
        lambda rng: spin(rng, 0, noise=0),
        lambda rng: spin(rng, 0),
        lambda rng: spin(rng, 0, noise=3),
        lambda rng: spin(rng, 0.1),
        lambda rng: spin(rng, 0.25),
        lambda rng: spin(rng, 0.6),
        lambda rng: (points := tumble(rng))[points[:, 2] > 30],
        lambda rng: np.linspace(EARTH, 2 * EARTH, 500),
    ],
)
def test_too_little_motion_is_refused(rng, readings):
    with pytest.raises(GpExplorerError, match="too little motion"):
        fit_calibration(readings(rng))


def test_no_readings_are_refused():
    with pytest.raises(GpExplorerError, match="got 0"):
        fit_calibration(np.empty((0, 3)))


def test_a_loop_drawn_by_passing_steel_is_told_from_a_spin_by_the_odometry(rng):
    with pytest.raises(GpExplorerError, match="drove, and turned through 0°"):
        fit_calibration(spin(rng), np.linspace([0, 0, 0], [2, 0, 0], 50))
    assert fit_calibration(spin(rng), np.zeros((50, 3))).coverage == 1  # turned by hand


def test_the_stream_applies_a_saved_calibration(rng, tmp_path):
    readings = tumble(rng)
    fit = fit_calibration(readings)
    save_calibration(tmp_path / "iron.yaml", fit)
    stream = SensorStream(StreamSettings(calibration_file=str(tmp_path / "iron.yaml")))
    stream.add_reading(0.0, readings[0])
    stream.add_odometry(0.0, (0, 0, 0))
    assert stream.pop_samples()[0].reading == pytest.approx(
        fit.calibration.apply(readings[0]), abs=1e-5
    )


def test_saving_keeps_the_previous_calibration_and_replaces_nothing_else(rng, tmp_path):
    path, log = tmp_path / "iron.yaml", tmp_path / "spin.csv"
    save_calibration(path, fit_calibration(tumble(rng)))
    first = path.read_bytes()
    fit = fit_calibration(spin(rng))
    save_calibration(path, fit)
    assert (tmp_path / "iron.yaml.previous").read_bytes() == first != path.read_bytes()
    log.write_text("t,x,y\n")
    with pytest.raises(GpExplorerError, match="left as it is"):
        save_calibration(log, fit)
    assert log.read_text() == "t,x,y\n"


GOOD = """format: gp_explorer calibration
version: 1
hard_iron: [1e1, 2, 3]
soft_iron: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
"""


def test_a_hand_written_file_is_read(tmp_path):
    (tmp_path / "iron.yaml").write_bytes(GOOD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_calibration(tmp_path / "iron.yaml").hard_iron.tolist() == [10, 2, 3]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 1", "version: 2", "version 2"),
        ("format", "kind", "not a calibration file"),
        ("1e1, 2", "1,5, 2", "hard_iron must hold 3"),
        ("1e1", ".nan", "hard_iron must hold 3"),
        ("1e1", "ten", "hard_iron must hold 3"),
        ("[0, 0, 1]", "[0, 0, -1]", "must not mirror"),
        ("[0, 0, 1]]", "[0, 0", "cannot read"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, old, new, cause):
    (tmp_path / "iron.yaml").write_text(GOOD.replace(old, new))
    with pytest.raises(GpExplorerError, match=cause):
        load_calibration(tmp_path / "iron.yaml")


def stop_and_go(rng, offset=0.0, hum=0.0, turning=False):
    """Five starts and stops through a field that changes by 10 µT a metre."""
    times = np.arange(0, 32, 0.05)
    moving = times % 6 > 3
    progress = np.cumsum(moving) * 0.01
    poses = np.outer(progress, [0, 0, 2] if turning else [1, 0, 0])
    readings = rotate(EARTH + 5 * np.sin(2 * poses[:, :1] + [0, 1, 2]), -poses[:, 2])
    running = np.roll(moving, -3) | moving  # the current flows before the wheels turn
    motors = np.array([offset, 0, 0]) + rng.normal(0, hum, readings.shape)
    return times, poses, readings + running[:, None] * motors + rng.normal(0, 0.1, readings.shape)


@pytest.mark.parametrize("turning", [False, True])
@pytest.mark.parametrize("offset", [0.0, 1.5, 8.5])
def test_the_motors_offset_is_told_from_the_field_itself(rng, offset, turning):
    found = check_interference(*stop_and_go(rng, offset, turning=turning))
    assert found.offset == pytest.approx([offset, 0, 0], abs=0.2)
    assert found.disturbed == (offset > 0)
    assert found.transitions == 10


def test_odometry_that_jitters_while_parked_still_shows_its_stops(rng):
    times, poses, readings = stop_and_go(rng, 3.0)
    found = check_interference(times, poses + rng.normal(0, 5e-4, poses.shape), readings)
    assert found.offset == pytest.approx([3, 0, 0], abs=0.2)
    assert found.transitions == 10


def test_noise_while_driving_is_interference_too(rng):
    found = check_interference(*stop_and_go(rng, hum=1.5))
    assert (found.parked_noise, found.driving_noise) == pytest.approx((0.1, 1.5), rel=0.25)
    assert "mount it higher" in found.describe()


@pytest.mark.parametrize("rows", [0, 1, 50])
def test_the_check_asks_for_starts_and_stops(rng, rows):
    with pytest.raises(GpExplorerError, match="no start or stop"):
        check_interference(*(column[:rows] for column in stop_and_go(rng)))
