"""Thin ROS 2 shells. No other package imports ROS."""

from gp_explorer.threads import use_one_thread

use_one_thread()
