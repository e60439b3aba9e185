from ros_harness import ros  # noqa: F401
