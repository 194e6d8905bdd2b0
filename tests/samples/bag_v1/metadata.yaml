rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1000000000
  duration:
    nanoseconds: 2000000000
  message_count: 91
  topics_with_message_count:
  - topic_metadata:
      name: /sim/guard/active
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 2
  - topic_metadata:
      name: /sim/imu
      type: sensor_msgs/msg/Imu
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_7d9a00ff131080897a5ec7e26e315954b8eae3353c3f995c55faf71574000b5b
    message_count: 2
  - topic_metadata:
      name: /sim/odom
      type: nav_msgs/msg/Odometry
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
    message_count: 2
  - topic_metadata:
      name: /sim/heading/truth
      type: geometry_msgs/msg/Vector3Stamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_d4829622288cbb443886e7ea94ea5671a3b1be6bab4ad04224432a65f7d7887a
    message_count: 41
  - topic_metadata:
      name: /sim/heading/setpoint
      type: std_msgs/msg/Float64
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_705ba9c3d1a09df43737eb67095534de36fd426c0587779bda2bc51fe790182a
    message_count: 1
  - topic_metadata:
      name: /sim/heading/error
      type: geometry_msgs/msg/Vector3Stamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_d4829622288cbb443886e7ea94ea5671a3b1be6bab4ad04224432a65f7d7887a
    message_count: 2
  - topic_metadata:
      name: /sim/cmd_vel
      type: geometry_msgs/msg/TwistStamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_5f0fcd4f81d5d06ad9b4c4c63e3ea51b82d6ae4d0558f1d475229b1121db6f64
    message_count: 41
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - bag_v1_0.mcap
  files:
  - path: bag_v1_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000
    duration:
      nanoseconds: 2000000000
    message_count: 91
  custom_data:
    ddpg_control_format: '1'
  ros_distro: jazzy
