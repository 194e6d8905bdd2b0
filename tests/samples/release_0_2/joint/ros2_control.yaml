# Tuned by ddpg-control for ros2_controllers 4.27 (Jazzy) and later.
# In simulation it settles in 0.82 s on average.
# It overshoots a 0.41 rad step by 6.83% (tolerance 2%).
# The controller manager's update_rate must be 100 Hz or a multiple of it.
# Its integral alone carries the load, so the joint sags when it is first activated.
controller_manager:
  ros__parameters:
    elbow_pid:
      type: pid_controller/PidController
elbow_pid:
  ros__parameters:
    update_rate: 100
    dof_names:
    - elbow
    command_interface: effort
    reference_and_state_interfaces:
    - position
    gains:
      elbow:
        p: 48.39
        i: 134.4
        d: 5.565
        feedforward_gain: 0.0
        u_clamp_max: 9.0
        u_clamp_min: -9.0
        i_clamp_max: 8.753
        i_clamp_min: -8.753
        antiwindup_strategy: back_calculation
        tracking_time_constant: 0.03216
