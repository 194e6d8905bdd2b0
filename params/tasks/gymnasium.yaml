# `base` is shared by all methods; a method's name holds what it changes on this task.
base:
  steps: 30000
  eval_every: 200
  eval_growth: 0.1
default:
  normalize: true
  layer_norm: true
  reward_scale: {}
  multi_step: {if_terminating: true}
  sparse_noise: {}
  updates: 20
  warmup_rounds: 25
  noise: {sigma: 0.2}
  gamma: 0.98
  tau: 0.08
  critic_rate: 0.003
  effort: 0.01
# A Gymnasium id holds what is known of that task alone.
Pendulum-v1:
  eval_every: 100
  solved_at: -200
  best_score: 0
MountainCarContinuous-v0:
  solved_at: 90
  best_score: 100
