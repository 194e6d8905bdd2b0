format: 1
seed: 0
settings:
  task: joint
  method: default
  robot:
    format: 1
    name: elbow
    tolerances:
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
    mjcf:
  goal:
    tolerance:
    relative: false
    success_reward: 0.0
    ends_on_success: false
    episode_steps:
  steps: 300
  round_steps: 30
  updates: 100
  warmup_rounds: 0
  noise:
    sigma: 0.5
    uniform: 0.0
    hold: 4
    calm: 0.25
    subgoal_tests: 0.0
  hidden:
  - 8
  - 8
  actor_hidden:
  - 16
  odd_actor: true
  layer_norm: false
  normalize: false
  gamma: 0.963
  tau: 0.04
  actor_rate: 0.001
  critic_rate: 0.004
  final_rate: 0.1
  batch: 256
  buffer: 600
  value_range:
  effort: 0.003
  small_sample:
  per:
  her:
  setpoints:
  stillness:
  mirror: false
  turns: false
  shaping:
  cloning:
  curriculum:
  curiosity:
  hierarchical:
  multi_step:
  reward_scale:
  residual:
    reach: 1.0
    gains:
      brake: 1.036
      lead_s: 0.004689
      aim: 0.7581
      caution: 1.972
      follow: 0.9043
      zone: 0.3156
      calm: 0.2697
  rehearsal: {}
  search:
    generations: 20
    members: 12
    spread: 0.06
  compute:
    device: cpu
    compiled: true
    compile_after: 100000
    bfloat16: false
  eval_every: 5
  eval_growth:
  eval_episodes: 10
  keep_best: true
  solved_at:
  best_score:
