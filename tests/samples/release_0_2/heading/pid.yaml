/**/pid:
  ros__parameters:
    kp: 8.409
    ki: 15.81
    kd: 4.665
    filter_s: 0.005639
    i_limit: 0.06413
    kf: 1.6667
    braking:
      k: 64.6
      accel: 3.166
      lead_s: 0.05376
      predict: true
      aim: 0.5638
      caution: 1.46
      blend: 0.6909
      pulse: 0.435
      band: 0.008726646259971648
      band_pct: 2.0
