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
  steps: 140000
  round_steps: 70
  reset_steps: 35
  updates: 80
  noise: {sigma: 0.15, uniform: 0.05}
  goal: {relative: true, point_object: true, fine_scale: 0.05}
  # A strike is judged by where the puck stops.
  her: {k: 3, strategy: final, noise: [0.2, 0.2, 0], resample: true}
  shaping: {approach: 10}
  mirror: true
  layer_norm: true
  weight_decay: 0.03
  final_rate: 0.1
  effort: 0.05
  hidden: [128, 128, 128]
  eval_every: 500
  # The puck slides for most of an episode, so the reward for a strike comes late.
  gamma: 0.98
  value_range: [-50, 0]
