from importlib.util import find_spec

if find_spec("rclpy"):
    from ros_harness import ros  # noqa: F401
