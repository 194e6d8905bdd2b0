# Good fit for 2 of 2 joints: on held-out motion the model has 42% of the error of a gain, lag, delay and offset.
format: 1
name: arm
period: 0.02
joints:
- name: shoulder_lift
  unit: rad
  command: position
  max_velocity: 4.0
  range:
  - -1.6
  - 1.6
  max_offset: 0.4
  model:
    gain: 1.03517
    lag_s: 0.0717144
    delay_s: 0.0332456
    inertia_s2: 0.00355942
    offset: 0.0142623
    dead_band: 0.0134466
    backlash: 0.000132599
    sag:
    - angle:
        shoulder_lift: 1
        elbow: 1
      sin: 0.0315567
      cos: -0.0137805
    position_noise: 0.000531606
    fitted_range:
    - -0.522
    - 1.00215
- name: elbow
  unit: rad
  command: position
  max_velocity: 4.0
  range:
  - -2.0
  - 2.0
  max_offset: 0.4
  model:
    gain: 0.98843
    lag_s: 0.0748746
    delay_s: 0.0313888
    inertia_s2: 0.00255933
    offset: 0.0171768
    dead_band: 9.20226e-10
    backlash: 0.0213579
    sag:
    - angle:
        shoulder_lift: 1
        elbow: 1
      sin: 0.0364312
      cos: -0.0109427
    position_noise: 0.000531606
    fitted_range:
    - 0.1185
    - 1.69666
residual: robot.residual.safetensors
