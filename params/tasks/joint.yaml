# `base` is shared by all methods; a method's name holds what it changes on this task.
base:
  steps: 20000
  round_steps: null
  updates: 100
  warmup_rounds: 10
  noise: {sigma: 0.3, uniform: 0.1, hold: 2, calm: 0.5}
  hidden: [64, 64]
  actor_hidden: [32, 32]
  gamma: 0.95
  tau: 0.04
  actor_rate: 0.001
  critic_rate: 0.004
  final_rate: 0.1
  effort: 0.003
  batch: 256
  eval_every: 50
# The discount follows from the robot file.
default:
  residual: {}
  rehearsal: {}
  search: {}
  steps: 300
  round_steps: 30
  warmup_rounds: 0
  noise: {sigma: 0.5, uniform: 0.0, hold: 4, calm: 0.25}
  odd_actor: true
  actor_hidden: [16]
  buffer: 50000
  eval_every: 5
