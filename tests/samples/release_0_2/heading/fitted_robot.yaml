# Good fit.
# Fitted by ddpg-control identify.
# The robot turns at 100% of the commanded rate, with a delay of 0.05 s and a lag of 0.06 s.
# On held-out data, the model predicts the heading 1 s ahead with an RMS error of 2.18° (2.54° if drift is not corrected).
# For comparison, assuming that the robot obeys its commands exactly gives 7.44°.
# rate_limit is undetermined: never reached; at least 2.99 rad/s.
# dead_band is undetermined: anywhere from 0 to 0.0295 rad/s.
format: 1
name: heading_robot
max_yaw_rate: 2.999
max_yaw_accel: 4.849
max_speed: 0.3
period: 0.05
model:
  gain: 0.9964
  lag_s: 0.05781
  delay_s: 0.0472
  accel_limit: 4.834
  dead_band: 0.0
  slip: 0.08645
  heading_noise: 0.001049
  rate_noise: 0.009383
  uncertainty:
    gain: 0.01993
    lag_s: 0.00937
    delay_s: 0.005
    accel_limit: 0.7252
    dead_band: 0.0
