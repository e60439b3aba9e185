"""Algorithm 1, line by line and with no short cut. It shares no numerics with the package.

The paper's slips are mended: the kernel's derivative is taken numerically, line 12 conditions on
a particle's whole path, and line 16 drops the singular part that all actions share.
"""

import math

import numpy as np

VARIANCE, LENGTH_SCALE, NOISE = 25.0, 0.5, 0.01
PHI = (0.08**2, 0.05**2, 0.05**2, 0.008**2)


def kernel(a, b):
    return VARIANCE * np.exp(-np.sum((a[:, None] - b) ** 2, axis=2) / LENGTH_SCALE**2)


def conditional_entropy(site, read_at, known_at):
    """H(Y_s | Y_A, F_V), up to a constant."""
    given = np.vstack([read_at, known_at])
    noise = np.diag([NOISE] * len(read_at) + [1e-9 * VARIANCE] * len(known_at))
    k = kernel(given, site[None])[:, 0]
    return 0.5 * math.log(VARIANCE + NOISE - k @ np.linalg.solve(kernel(given, given) + noise, k))


def increment(site, read_at, sites):
    """Equation 14."""
    return conditional_entropy(site, read_at, sites[:0]) - conditional_entropy(site, read_at, sites)


def increment_at_site(site, read_at):
    """Equation 15."""
    return conditional_entropy(site, read_at, read_at[:0]) - 0.5 * math.log(NOISE)


def wrap(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def motion(pose, turn, distance):
    heading = pose[2] + turn
    return np.array(
        [pose[0] + distance * math.cos(heading), pose[1] + distance * math.sin(heading), heading]
    )


def motion_deviations(turn, distance):
    return np.sqrt(
        [turn**2 * PHI[0] + distance**2 * PHI[1], distance**2 * PHI[2] + turn**2 * PHI[3]]
    )


def rotation(heading):
    """Left-handed: from the world into the sensor's frame."""
    c, s = math.cos(heading), math.sin(heading)
    return np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])


def predict(path, readings, mean):
    """Equations 25 and 26 at the last pose, and the reading's variance."""
    before, last = path[:-1, :2], path[-1:, :2]
    values = np.array([rotation(pose[2]).T @ z for pose, z in zip(path, readings, strict=False)])
    k = kernel(before, last)[:, 0]
    weights = np.linalg.solve(kernel(before, before) + NOISE * np.eye(len(before)), k)
    field = mean(last)[0] + weights @ (values - mean(before))
    return rotation(path[-1, 2]) @ field, VARIANCE + NOISE - weights @ k


def jacobian(function, at, step=1e-6):
    steps = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.array([np.ravel(function(at + d) - function(at - d)) / (2 * step) for d in steps]).T


def pose_entropy(expected, covariance, action, readings, mean):
    """Line 16: the extended Kalman filter's prediction and update, over the whole path."""
    deviations = motion_deviations(*action)
    path = np.vstack([expected, motion(expected[-1], *action)])
    by_path = jacobian(lambda x: np.vstack([x, motion(x[-1], *action)]), expected)
    by_action = jacobian(
        lambda u: np.vstack([expected, motion(expected[-1], *u)]), np.array(action)
    )
    prior = by_path @ covariance @ by_path.T + by_action @ np.diag(deviations**2) @ by_action.T
    h = jacobian(lambda x: predict(x, readings, mean)[0], path)
    gain = np.eye(3) + h @ prior @ h.T / predict(path, readings, mean)[1]
    return 0.5 * (math.log(np.prod(deviations**2)) - math.log(np.linalg.det(gain)))


def iterate(sites, paths, weights, best_increment, alpha, readings, mean, rng):
    """The chosen site's index and the extended paths, or None when no action is left."""
    draws = rng.standard_normal((len(sites), len(paths), 2))
    expected = np.tensordot(weights, paths, 1)
    expected[:, 2] = np.angle(weights @ np.exp(1j * paths[..., 2]))
    actions = {}  # 1
    for index, site in enumerate(sites):  # 2
        if increment_at_site(site, expected[:, :2]) >= (1 - alpha) * best_increment:  # 3
            east, north = site - expected[-1, :2]
            action = wrap(math.atan2(north, east) - expected[-1, 2]), math.hypot(east, north)  # 4
            actions[index] = action  # 5
    ends = {}
    for index, action in list(actions.items()):  # 8
        ends[index] = [  # 9, 10
            motion(path[-1], *(action + draw * motion_deviations(*action)))
            for path, draw in zip(paths, draws[index], strict=True)
        ]
        if any(  # 12
            increment(end[:2], path[:, :2], sites) < (1 - alpha) * best_increment
            for path, end in zip(paths, ends[index], strict=True)
        ):
            del actions[index]  # 13
    if not actions:
        return None
    spread = paths - expected
    spread[..., 2] = wrap(spread[..., 2])
    spread = spread.reshape(len(paths), -1)
    covariance = spread.T @ (weights[:, None] * spread)  # equation 23
    best = min(
        actions, key=lambda i: pose_entropy(expected, covariance, actions[i], readings, mean)
    )
    return best, np.concatenate([paths, np.array(ends[best])[:, None]], axis=1)  # 16, 17
