# A 4 kg car with front-wheel steering. It turns only under way.
format: 1
name: ackermann
max_yaw_rate: 1.2   # rad/s
max_yaw_accel: 6.0  # rad/s²
max_speed: 1.0      # m/s
cruise_speed: 1.0
mjcf:
  file: ackermann.xml
  actuators:
    - {name: d, speed: 20}  # 1 / wheel radius
    - {name: sl, wheelbase: 0.32}
