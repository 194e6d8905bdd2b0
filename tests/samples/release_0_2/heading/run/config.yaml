format: 1
seed: 0
settings:
  task: heading
  method: default
  robot:
    format: 1
    name: skid_steer
    tolerances:
    max_yaw_rate: 1.5
    max_yaw_accel: 3.0
    max_speed: 0.5
    period: 0.05
    model:
      gain: 0.6
      lag_s: 0.25
      delay_s: 0.1
      rate_limit:
      accel_limit:
      dead_band: 0.15
      wheel_speed_limit:
      track:
      slip: 0.0
      heading_noise: 0.001
      rate_noise: 0.01
      uncertainty:
        gain: 0.0
        lag_s: 0.0
        delay_s: 0.0
        accel_limit: 0.0
        dead_band: 0.0
      misfit:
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
  gamma: 0.9747
  tau: 0.04
  actor_rate: 0.001
  critic_rate: 0.004
  final_rate: 0.1
  batch: 256
  buffer: 600
  value_range:
  effort: 0.03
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
    reach: 0.5
    gains:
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
      model:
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
