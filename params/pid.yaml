# The car's tuning. The PID is from `ddpg-control tune-pid`, the braking curve from `--effort 2`.
/**/pid:
  ros__parameters:
    format: 2
    kp: 2.452
    ki: 252.0
    kd: 0.02002
    filter_s: 0.01025
    i_limit: 0.02681
    kf: 1.0226
    braking:
      k: 28.79
      accel: 4.79
      lead_s: 0.009174
      predict: true
      aim: 0.7951
      caution: 0.955
      blend: 6.184
      pulse: 0.4
      band: 0.008726646259971648
      band_pct: 2.0
      model:
        gain: 0.9779
        lag_s: 0.056
        delay_s: 0.05
        accel_limit: 5.0836
        dead_band: 0.0
        slip: 0.0
        heading_noise: 0.001
        rate_noise: 0.01
        uncertainty:
          gain: 0.0181
          lag_s: 0.0086
          delay_s: 0.0
          accel_limit: 0.869
          dead_band: 0.0
