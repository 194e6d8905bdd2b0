format: 1
seed: 0
settings:
  task: Pendulum-v1
  method: default+per
  robot:
  goal:
    tolerance:
    relative: false
    success_reward: 0.0
    ends_on_success: false
    episode_steps:
  steps: 30
  round_steps: 10
  updates: 2
  warmup_rounds: 1
  noise:
    sigma: 0.1
    uniform: 0.0
    hold: 1
    calm: 0.0
    subgoal_tests: 0.0
  hidden:
  - 4
  actor_hidden:
  odd_actor: false
  layer_norm: true
  normalize: true
  gamma: 0.98
  tau: 0.02
  actor_rate: 0.001
  critic_rate: 0.001
  final_rate: 1.0
  batch: 4
  buffer: 500
  value_range:
  effort: 0.0
  small_sample:
  per:
    alpha: 0.6
    beta: 0.4
    ramp_updates: 20000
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
  compute:
    device: cpu
    compiled:
    bfloat16:
  eval_every: 200
  eval_episodes: 1
  solved_at:
  best_score:
