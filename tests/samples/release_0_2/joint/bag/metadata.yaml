rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1000000000
  duration:
    nanoseconds: 25760000000
  message_count: 15524
  topics_with_message_count:
  - topic_metadata:
      name: /sim/joint_states
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
    message_count: 2577
  - topic_metadata:
      name: /sim/commands
      type: std_msgs/msg/Float64MultiArray
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_1025ddc6b9552d191f89ef1a8d2f60f3d373e28b283d8891ddcc974e8c55397f
    message_count: 2580
  - topic_metadata:
      name: /sim/guard/applied
      type: geometry_msgs/msg/Vector3Stamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_d4829622288cbb443886e7ea94ea5671a3b1be6bab4ad04224432a65f7d7887a
    message_count: 2580
  - topic_metadata:
      name: /sim/joint/description
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 1
  - topic_metadata:
      name: /sim/joint/setpoint
      type: std_msgs/msg/Float64
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_705ba9c3d1a09df43737eb67095534de36fd426c0587779bda2bc51fe790182a
    message_count: 2577
  - topic_metadata:
      name: /sim/joint/error
      type: geometry_msgs/msg/Vector3Stamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_d4829622288cbb443886e7ea94ea5671a3b1be6bab4ad04224432a65f7d7887a
    message_count: 2577
  - topic_metadata:
      name: /sim/guard/active
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 3
  - topic_metadata:
      name: /diagnostics
      type: diagnostic_msgs/msg/DiagnosticArray
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e
    message_count: 52
  - topic_metadata:
      name: /sim/joint/truth
      type: geometry_msgs/msg/Vector3Stamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_d4829622288cbb443886e7ea94ea5671a3b1be6bab4ad04224432a65f7d7887a
    message_count: 2577
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - joint_bag_0.mcap
  files:
  - path: joint_bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000
    duration:
      nanoseconds: 25760000000
    message_count: 15524
  custom_data:
    ddpg_control_format: '1'
  ros_distro: jazzy
