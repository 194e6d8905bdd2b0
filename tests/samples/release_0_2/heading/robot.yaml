# A made-up skid steer for trying the guides: it slips, answers late and ignores small commands.
format: 1
name: skid_steer
max_yaw_rate: 1.5    # rad/s
max_yaw_accel: 3.0   # rad/s²
model:
  gain: 0.6
  lag_s: 0.25
  delay_s: 0.1
  dead_band: 0.15    # rad/s
