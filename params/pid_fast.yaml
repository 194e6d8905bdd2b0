# The car's PID from `ddpg-control tune-pid --style fast`. The other gains keep pid.yaml's values.
/**/pid:
  ros__parameters:
    format: 2
    kp: 4.433
    ki: 43.1
    kd: 0.6345
    filter_s: 0.1298
    i_limit: 0.3404
