# field = soft_iron @ (reading - hard_iron), in the sensor's axes and microtesla
format: gp_explorer calibration
version: 1
hard_iron: [4.0, -3.0, 1.0]
soft_iron:
- [1.1, 0.0, 0.0]
- [0.0, 0.9, 0.0]
- [0.0, 0.0, 1.0]
report: {}
