period: 0.01
joint: {name: elbow, max_command: 9, max_velocity: 10, range: [-1.6, 1.6], on_sensor_loss: hold}
