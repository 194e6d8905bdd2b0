# A 25 kg boat, steered by the difference of its thrusters. The controls are forces in N.
format: 1
name: boat
max_yaw_rate: 2.5   # rad/s
max_yaw_accel: 8.0  # rad/s²
mjcf:
  file: boat.xml
  actuators:
    - {name: l, yaw_rate: -8, speed: 6}
    - {name: r, yaw_rate: 8, speed: 6}
