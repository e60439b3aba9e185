"""The SLAM's own factors. Each also depends on the calibration, which all of a batch share."""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters
from gp_explorer.field.likelihood import DEGREES_OF_FREEDOM
from gp_explorer.field.predictor import Predictor
from gp_explorer.geometry import between, compose, from_complex, pose_difference, rotate, to_complex
from gp_explorer.slam import calibration as cal
from gp_explorer.slam.graph import Cauchy, Factors
from gp_explorer.slam.motion_model import corrected_steps, turn_causes
from gp_explorer.slam.sensor_model import Observation

_FIELD_VARIABLES = cal.MEAN_FIELD.stop
_BATCH = 256  # keeps the batched matrices in the processor's cache
_Prediction = tuple[Array, Observation, Predictor, Array]  # with the neighbours' anomalies


def _with_shared(own: Array, shared: Array) -> Array:
    return np.hstack([own, np.tile(shared, (len(own), 1))])


class MagneticFactors(Factors):
    """Each reading less its prediction from k earlier ones: a link among k + 1 poses.

    `sets` (m, k + 1) indexes `rows`, with the predicted reading last. The predictions' variances
    (m,) are held fixed, which leaves the estimate unbiased to first order.

    The residual is in the robot's axes. In the map's, it would turn when all its poses turn,
    which Gauss-Newton mistakes for information about the heading.
    """

    def __init__(
        self,
        poses: Array,
        calibration: Array,
        rows: Array,
        sets: Array,
        present: Array,
        variance: Array,
        hyperparameters: Hyperparameters,
    ) -> None:
        own = poses[sets].reshape(len(sets), 3 * sets.shape[1])
        spread = DEGREES_OF_FREEDOM + 3  # with this scale, Cauchy's loss is Student's t in 3-D
        super().__init__(
            _with_shared(own, calibration[:_FIELD_VARIABLES]),
            deviation=np.sqrt(variance * DEGREES_OF_FREEDOM / spread)[:, None],
            loss=Cauchy(np.sqrt(spread)),
        )
        self._given = [rows[name][sets] for name in ("reading", "twist", "raw", "odometer")]
        self._present, self._hyperparameters = present, hyperparameters
        self._last: tuple[slice, Array, _Prediction] | None = None

    def residuals(self, values: Array) -> Array:
        return np.concatenate([self._predict(values, batch)[0] for batch in self._batches()])

    def linearize(self, values: Array) -> tuple[Array, Array]:
        parts = [self._linearize(values, batch) for batch in self._batches()]
        residuals, jacobians = map(np.concatenate, zip(*parts, strict=True))
        return residuals, jacobians

    def _batches(self) -> list[slice]:
        return [slice(start, start + _BATCH) for start in range(0, len(self.indices), _BATCH)]

    def _predict(self, values: Array, batch: slice) -> _Prediction:
        # The optimiser linearises where it has just taken the cost.
        if self._last and self._last[0] == batch and np.array_equal(self._last[1], values[batch]):
            return self._last[2]
        calibration = values[0, -_FIELD_VARIABLES:]
        readings, twists, raw, travel = (given[batch] for given in self._given)
        poses = values[batch, :-_FIELD_VARIABLES].reshape(readings.shape)
        seen = Observation(poses, readings, twists, raw, calibration)
        predictor = Predictor(self._hyperparameters, seen.sites, travel, self._present[batch])
        anomalies = seen.values - calibration[cal.MEAN_FIELD]
        known = anomalies[:, :-1]
        predictor.solve(known)
        residuals = rotate(anomalies[:, -1] - predictor.mean(known), -poses[:, -1, 2])
        prediction = residuals, seen, predictor, known
        self._last = batch, values[batch].copy(), prediction
        return prediction

    def _linearize(self, values: Array, batch: slice) -> tuple[Array, Array]:
        residuals, seen, predictor, known = self._predict(values, batch)
        by_site = -predictor.site_jacobian(known)  # (m, 3, k + 1, 2)
        along_site = to_complex(by_site).conj()  # the real part of a product is then a dot product
        contrast = predictor.contrast
        by_pose = seen.error_by_poses(by_site, contrast)

        site, horizontal, vertical = seen.by_calibration()
        summed = [(contrast[:, None] @ part)[:, 0] for part in (horizontal, vertical)]
        by_sensor = (along_site @ site).real + from_complex(*summed).swapaxes(1, 2)
        by_mean = -contrast.sum(axis=1)[:, None, None] * np.eye(3)
        parts = [by_pose.reshape(len(known), 3, -1), by_sensor, by_mean]
        jacobians = np.concatenate(parts, axis=-1)

        heading = -1 - _FIELD_VARIABLES  # the predicted reading's
        back = seen.facing[:, -1:].conj()
        plane = back * (jacobians[:, 0] + 1j * jacobians[:, 1])
        plane[:, heading] -= 1j * to_complex(residuals)
        jacobians[:, 0], jacobians[:, 1] = plane.real, plane.imag
        return residuals, jacobians


class OdometryFactors(Factors):
    """The step between two poses against the odometry's, corrected by `calibration.MOTION`."""

    def __init__(self, first: Array, second: Array, calibration: Array, rows: Array) -> None:
        super().__init__(
            _with_shared(np.hstack([first, second]), calibration[cal.MOTION]),
            deviation=rows["step_deviation"],
            loss=Cauchy(4.0),  # wheels slip
        )
        self._steps, self._durations = rows["step"], rows["duration"]

    def linearize(self, values: Array) -> tuple[Array, Array]:
        first, second, motion = values[:, :3], values[:, 3:6].copy(), values[:, 6:]
        second[:, :2] -= motion[:, 4:] * self._durations[:, None]
        actual = between(first, second)
        shift, turned = corrected_steps(self._steps, self._durations, motion)
        residuals = pose_difference(actual, from_complex(shift, turned))

        back = np.exp(-1j * first[:, 2:]) * [1, 1j]
        causes = turn_causes(self._steps, self._durations)
        plane, turn = np.zeros(values.shape, complex), np.zeros(values.shape)
        plane[:, :2], plane[:, 2], plane[:, 3:5] = -back, -1j * to_complex(actual), back
        plane[:, 6:9] = -0.5j * shift[:, None] * causes
        plane[:, 9] = -shift / (1 + motion[:, 3])
        plane[:, 10:] = -back * self._durations[:, None]
        turn[:, 2], turn[:, 5], turn[:, 6:9] = -1, 1, -causes
        return residuals, from_complex(plane, turn).swapaxes(1, 2)


class FixFactors(Factors):
    """Unary: the pose at a known offset from a keyframe was measured."""

    def __init__(self, poses: Array, fixes: Array) -> None:
        super().__init__(poses, covariance=fixes["covariance"], loss=Cauchy(3.0))
        self._fixes = fixes

    def linearize(self, values: Array) -> tuple[Array, Array]:
        fixed = compose(values, self._fixes["offset"])
        jacobians = np.tile(np.eye(3), (len(values), 1, 1))
        jacobians[:, :2, 2] = from_complex(1j * to_complex(fixed - values))
        return pose_difference(fixed, self._fixes["pose"]), jacobians
