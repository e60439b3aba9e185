"""Thin ROS 2 shells. No other package imports ROS."""
