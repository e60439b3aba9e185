"""Settings of the explorer."""

from dataclasses import dataclass

from gp_explorer.settings import Settings, group, setting


@dataclass(frozen=True)
class PolicySettings(Settings):
    """How the next goal is chosen."""

    name: str = setting(
        "tour",
        "tour: a short route through near-optimal sites. widening: Algorithm 1, with an alpha "
        "that widens until an action survives. published: Algorithm 1 with a fixed alpha.",
        choices=("tour", "widening", "published"),
    )
    alpha: float = setting(
        0.3, "A near-optimal site gives at least 1 - alpha of the best site's information.", 0, 1
    )
    site_spacing: float = setting(
        0.0, "Spacing of the sensing sites, m; 0 follows the learnt length scale.", 0, 10
    )


@dataclass(frozen=True)
class StopSettings(Settings):
    """When the mission ends."""

    map_error: float = setting(
        0.14, "Expected RMS error of a finished map, as a share of the field's deviation.", 0.01, 1
    )
    distance: float = setting(0.0, "Distance budget, m; 0 for none.", 0)
    duration: float = setting(0.0, "Time budget, pauses left out, s; 0 for none.", 0)


@dataclass(frozen=True)
class GoalSettings(Settings):
    """When a goal counts as reached, or as out of reach."""

    tolerance: float = setting(
        0.3, "A robot that stops this near its goal has arrived, m.", 0.05, 2
    )
    progress_timeout: float = setting(
        20.0, "Give a goal up after this long without getting nearer, s.", 1
    )
    retry_after: float = setting(60.0, "How long an unreachable goal is set aside, s.", 0)


@dataclass(frozen=True)
class ExplorerSettings(Settings):
    """Where to explore, how, and for how long."""

    boundary: tuple[float, ...] = setting(
        (), "The polygon to explore, [x0, y0, x1, y1, ...] in the map's frame, m."
    )
    keep_out: tuple[float, ...] = setting(
        (), "Polygons to stay out of, as for boundary; each ends by repeating its first corner."
    )
    robot_radius: float = setting(0.2, "Clearance from keep-out zones and occupied cells, m.", 0, 5)
    margin: float = setting(
        0.1, "Least room left at every edge, m. It grows with the pose's uncertainty.", 0.01, 5
    )
    autostart: bool = setting(False, "Start without waiting for explore/resume.")
    return_to_start: bool = setting(False, "Drive back to the starting point at the end.")
    policy: PolicySettings = group(PolicySettings)
    stop: StopSettings = group(StopSettings)
    goal: GoalSettings = group(GoalSettings)
