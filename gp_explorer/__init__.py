"""Magnetic-field SLAM and exploration."""
