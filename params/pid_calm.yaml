# The car's PID from `ddpg-control tune-pid --style calm`. The other gains keep pid.yaml's values.
/**/pid:
  ros__parameters:
    format: 2
    kp: 3.277
    ki: 238.9
    kd: 0.4652
    filter_s: 0.00113
    i_limit: 0.009383
