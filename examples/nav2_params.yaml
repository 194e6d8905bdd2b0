# A small part of a Nav2 parameter file, for trying `ddpg-control nav2`.
controller_server:
  ros__parameters:
    controller_frequency: 20.0
    controller_plugins: [FollowPath]
    FollowPath:
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
      desired_linear_vel: 0.5
      lookahead_dist: 0.3
      rotate_to_heading_angular_vel: 1.8
      max_angular_accel: 2.0
