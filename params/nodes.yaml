# The nodes' defaults. Override any of them from a file like this one: params_file:=FILE.
# docs/reference/ros.md describes them. The PID's gains are in pid.yaml, the learner's in methods.yaml.
/**/car_sim:
  ros__parameters:
    command_timeout_s: 0.0
/**/heading_sensor:
  ros__parameters:
    frame: enu
    mount_roll: 0.0
    mount_pitch: 0.0
    mount_yaw: 0.0
    stale_s: 0.2
    frozen_turn: 0.1
    follow_timeout_s: 0.25
/**/servo_sensor:
  ros__parameters:
    stale_s: 0.15
/**/guard:
  ros__parameters:
    stale_s: 0.2
    speed_timeout_s: 0.5
    lockstep_patience_s: 3.0
    blocked_travel: 0.15
    divergence:
      growth: 0.5
      swing: 0.026
      swings: 5
      stuck_s: 6.0
/**/arm_pid:  # From: ddpg-control tune-pid --task fetch_reach
  ros__parameters: {kp: 39.69, ki: 83.03, kd: 0.1761, filter_s: 0.006753}
/**/arm_scenario:
  ros__parameters:
    seed: 0
/**/scenario:
  ros__parameters:
    seed: 0
    speed: 0.0
