# The simulated car: 11 kg, steered by the difference of its rear wheels.
format: 1
name: car
max_yaw_rate: 3.0   # rad/s
max_yaw_accel: 5.0  # rad/s²
mjcf:
  file: car.xml
  left_wheel: rear_left
  right_wheel: rear_right
