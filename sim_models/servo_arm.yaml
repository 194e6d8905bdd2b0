# A simulated desktop arm of six position servos.
format: 1
name: servo_arm
period: 0.02
joints:
  - {name: shoulder_pan, command: position, max_velocity: 4, range: [-1.9, 1.9], max_offset: 0.4}
  - {name: shoulder_lift, command: position, max_velocity: 4, range: [-1.6, 1.6], max_offset: 0.4}
  - {name: elbow, command: position, max_velocity: 4, range: [-2.0, 2.0], max_offset: 0.4}
  - {name: wrist_pitch, command: position, max_velocity: 4, range: [-1.7, 1.7], max_offset: 0.4}
  - {name: wrist_yaw, command: position, max_velocity: 4, range: [-1.7, 1.7], max_offset: 0.4}
  - {name: wrist_roll, command: position, max_velocity: 4, range: [-2.7, 2.7], max_offset: 0.4}
mjcf:
  file: servo_arm.xml
  delay_s: 0.03
  dead_band: 0.003
  backlash: 0.008
  load_friction: 0.15
  resolution: 0.0015    # 4,096 ticks a turn
