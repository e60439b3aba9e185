"""Driving to goals safely, without ROS."""
