# A levelled tablet in a walker's hand (Kok and Solin 2024). Chosen on that set.
slam_node:
  ros__parameters:
    update_min_d: 0.3
    refinement:
      interval: 20
    odometry:  # errs by time, not by distance
      along: 0.0
      across: 0.0
      heading: 0.0
      turn: 0.0
      drift: 0.0
      turn_scale: 0.0
      position_walk: 0.02
      heading_walk: 0.001
      gyro_bias: 0.01
    sensor:
      hard_iron: 20.0
      soft_iron: 0.05
      latency: 0.0
    field:  # a swaying hand makes a learnt model too sure of itself
      learn: false
      kernel: rational_quadratic
      deviation: 7.0
      length_scale: 0.8
      noise: 0.8
      track_error: 0.7
      track_length: 1.0
      evenness: 1000.0
