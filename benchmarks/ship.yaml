# A model ship in a pool (Viset, Helmons and Kok 2022). Chosen on that set.
slam_node:
  ros__parameters:
    update_min_d: 0.2
    input:  # these logs' headings and readings are mirrored against their positions
      clockwise_heading: true
      axes: x,-y,z
    odometry:  # errs by time, not by distance
      along: 0.0
      across: 0.0
      heading: 0.0
      turn: 0.0
      drift: 0.0
      turn_scale: 0.0
      position_walk: 0.049
      heading_walk: 0.0046
      current: 0.01
    sensor:
      hard_iron: 30.0
      lever_arm: 0.0
      latency: 0.0
    field:
      learn: false
      kernel: rational_quadratic
      deviation: 12.0
      length_scale: 1.4
      noise: 0.3
      track_error: 1.5
      evenness: 1000.0
