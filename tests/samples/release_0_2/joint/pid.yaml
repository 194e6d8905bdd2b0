/**/pid:
  ros__parameters:
    kp: 88.45
    ki: 7086.0
    kd: 12.17
    filter_s: 0.00123
    i_limit: 0.1578
    kf: 0.3999
    gravity_ff: 1.016
    friction_ff: 2.733
    braking:
      k: 56.04
      accel: 11.39
      lead_s: 0.02384
      kp: 9.342
      ki: 31.67
      i_limit: 0.01767
      gravity_ff: 1.139
      friction_ff: 0.7587
