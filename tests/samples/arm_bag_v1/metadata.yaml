rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1000000000
  duration:
    nanoseconds: 4040000000
  message_count: 407
  topics_with_message_count:
  - topic_metadata:
      name: /sim/observation
      type: sensor_msgs/msg/Joy
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_0d356c79cad3401e35ffeb75a96a96e08be3ef896b8b83841d73e890989372c5
    message_count: 102
  - topic_metadata:
      name: /sim/action
      type: sensor_msgs/msg/Joy
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_0d356c79cad3401e35ffeb75a96a96e08be3ef896b8b83841d73e890989372c5
    message_count: 100
  - topic_metadata:
      name: /sim/arm/target
      type: geometry_msgs/msg/PointStamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_4c0296af86e01e562e9e0405d138a01537247580076c58ea38d7923ac1045897
    message_count: 102
  - topic_metadata:
      name: /sim/arm/gripper
      type: geometry_msgs/msg/PointStamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_4c0296af86e01e562e9e0405d138a01537247580076c58ea38d7923ac1045897
    message_count: 102
  - topic_metadata:
      name: /sim/arm/active
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 1
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - arm_bag_v1_0.mcap
  files:
  - path: arm_bag_v1_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000
    duration:
      nanoseconds: 4040000000
    message_count: 407
  custom_data:
    ddpg_control_format: '1'
  ros_distro: jazzy
