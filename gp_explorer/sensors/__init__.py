"""Magnetometer back ends, validation and calibration."""
