# Topics between room.sdf and ROS, for ros_gz_bridge.
- gz_topic_name: /clock
  gz_type_name: gz.msgs.Clock
  ros_topic_name: /clock
  ros_type_name: rosgraph_msgs/msg/Clock
  direction: GZ_TO_ROS

- gz_topic_name: /robot/wheel_odometry
  gz_type_name: gz.msgs.Odometry
  ros_topic_name: odom
  ros_type_name: nav_msgs/msg/Odometry
  direction: GZ_TO_ROS

# odom to base_link, from the same drifting wheels.
- gz_topic_name: /robot/tf
  gz_type_name: gz.msgs.Pose_V
  ros_topic_name: tf
  ros_type_name: tf2_msgs/msg/TFMessage
  direction: GZ_TO_ROS

# For the simulated magnetometer alone.
- gz_topic_name: /robot/true_pose
  gz_type_name: gz.msgs.Odometry
  ros_topic_name: ground_truth
  ros_type_name: nav_msgs/msg/Odometry
  direction: GZ_TO_ROS

- gz_topic_name: /robot/cmd_vel
  gz_type_name: gz.msgs.Twist
  ros_topic_name: sim/cmd_vel
  ros_type_name: geometry_msgs/msg/Twist
  direction: ROS_TO_GZ
