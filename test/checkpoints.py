"""Scatter at the floor marks of a real recording. The accuracy benchmark uses it too."""

import numpy as np


def read_visits(recording):
    """The times at which the robot of a recording stood on a mark, and the marks' numbers."""
    return np.loadtxt(recording.with_suffix(".checkpoints.csv"), delimiter=",", skiprows=1).T


def positions_by_mark(keys, poses, visited, marks):
    """Each mark's positions x + iy, looked up by time or by odometer."""
    positions = np.interp(visited, keys, poses[:, 0] + 1j * poses[:, 1])
    return [positions[marks == mark] for mark in np.unique(marks)]


def scatter(keys, poses, visited, marks):
    """The pooled deviation of the positions at each mark, m."""
    groups = positions_by_mark(keys, poses, visited, marks)
    squares = sum(len(group) * group.var() for group in groups)
    return float(np.sqrt(squares / (len(marks) - len(groups))))
