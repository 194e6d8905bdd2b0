# `base` is shared by all methods; a method's name holds what it changes on this task.
base:
  steps: 150000
  round_steps: null
  updates: 40
  warmup_rounds: 10
  noise: {sigma: 0.2, uniform: 0.3}
  hidden: [128, 128]
  normalize: true
  gamma: 0.95
  tau: 0.05
  value_range: [-20, 0]
  effort: 0.02
  eval_every: 100
  eval_episodes: 50
  solved_at: 0.9
default:
  steps: 60000
  round_steps: 50
  reset_steps: 25
  updates: 75
  noise: {uniform: 0.15}
  goal: {relative: true, point_object: true, fine_scale: 0.05}
  her: {k: 3, noise: [0.08, 0.08, 0], resample: true}
  shaping: {}
  mirror: true
  turns: true
  layer_norm: true
  weight_decay: 0.03
  final_rate: 0.1
  effort: 0.05
