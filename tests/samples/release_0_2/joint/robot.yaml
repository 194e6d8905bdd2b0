# Good fit.
# Fitted by ddpg-control identify.
# On held-out data, the model predicts the position 0.25 s ahead with an RMS error of 0.000118 rad (0.0% of the motion).
# For comparison, assuming that the velocity stays constant gives 0.448 rad.
format: 1
name: elbow
period: 0.01
joint:
  name: elbow
  unit: rad
  controls: position
  command: effort
  max_command: 9.0
  max_velocity: 10.0
  range:
  - -1.6
  - 1.6
  payload: 0.15
  on_sensor_loss: hold
model:
  delay_s: 0.0097444
  position_noise: 0.0001022
  velocity_noise: 0.0052047
  inertia: 0.29994
  viscous: 0.39992
  coulomb: 0.60024
  gravity: 5.5
  down: 0.0
  offset: 0.0
  uncertainty:
    inertia: 0.0003
    viscous: 0.0004
    coulomb: 0.0006
    gravity: 0.0055
    offset: 0.0
    delay_s: 9.7e-06
