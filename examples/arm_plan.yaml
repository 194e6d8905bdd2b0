# A trajectory_msgs/JointTrajectory for sim_models/servo_arm.yaml: reach out, and return.
joint_names: [shoulder_pan, shoulder_lift, elbow, wrist_pitch, wrist_yaw, wrist_roll]
points:
  - positions: [0.0, 0.3, 0.9, 0.4, 0.0, 0.0]
    velocities: [0, 0, 0, 0, 0, 0]
    time_from_start: {sec: 0, nanosec: 0}
  - positions: [0.6, 0.8, 0.4, 0.9, -0.4, 0.6]
    velocities: [0, 0, 0, 0, 0, 0]
    time_from_start: {sec: 1, nanosec: 500000000}
  - positions: [0.0, 0.3, 0.9, 0.4, 0.0, 0.0]
    velocities: [0, 0, 0, 0, 0, 0]
    time_from_start: {sec: 3, nanosec: 0}
