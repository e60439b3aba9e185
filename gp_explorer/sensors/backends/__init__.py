"""Sources of raw magnetometer readings, all with the interface of `base.Backend`."""
