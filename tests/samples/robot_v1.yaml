format: 1
name: rover
max_yaw_rate: 2.0
max_yaw_accel: 4.0
max_speed: 0.3
period: 0.05
model:
  gain: 0.9
  lag_s: 0.08
  delay_s: 0.07
  rate_limit: 3.0
  accel_limit: 6.0
  dead_band: 0.0
  heading_noise: 0.0005
  rate_noise: 0.01
  uncertainty:
    gain: 0.02
    lag_s: 0.01
    delay_s: 0.01
    accel_limit: 1.0
    dead_band: 0.0
