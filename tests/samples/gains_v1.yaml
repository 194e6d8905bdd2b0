/**/pid:
  ros__parameters:
    kp: 2.0
    ki: 1.0
    kd: 0.25
    filter_s: 0.001
    i_limit: 0.02
    braking:
      k: 6.0
      accel: 2.0
      lead_s: 0.1
