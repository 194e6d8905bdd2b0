# A simulated arm joint under gravity, driven by a torque.
format: 1
name: elbow
period: 0.01
joint:
  name: elbow
  unit: rad
  controls: position
  command: effort
  max_command: 9        # N·m
  max_velocity: 10      # rad/s
  range: [-1.6, 1.6]    # The end stops are at ±1.7.
  on_sensor_loss: hold
mjcf:
  file: elbow.xml
  joint: elbow
