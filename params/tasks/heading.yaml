# `base` is shared by all methods; a method's name holds what it changes on this task.
base:
  steps: 6000
  round_steps: null
  updates: 110
  warmup_rounds: 10
  noise: {sigma: 0.5, uniform: 0.15, hold: 2, calm: 0.5}
  hidden: [64, 64]
  actor_hidden: [32, 32]
  gamma: 0.91
  tau: 0.04
  actor_rate: 0.003
  critic_rate: 0.006
  final_rate: 0.005
  effort: 2e-5
  batch: 256
  eval_every: 50
# With a model or an MJCF. In both recipes, the discount follows from the robot file.
default:
  residual: {reach: 0.5}
  rehearsal: {}
  search: {}
  steps: 300
  round_steps: 30
  updates: 100
  warmup_rounds: 0
  noise: {sigma: 0.5, uniform: 0.0, hold: 4, calm: 0.25}
  odd_actor: true
  actor_hidden: [16]
  actor_rate: 0.001
  critic_rate: 0.004
  final_rate: 0.1
  effort: 0.03
  buffer: 50000
  eval_every: 5
# What `default` stands for on a robot that has neither.
model_free:
  odd_actor: true
  setpoints: {}
  stillness: {}
  mirror: true
# On a fitted robot. The real one will differ from its model, so jitter gets more margin.
model_free+fitted:
  stillness: {jitter: 0.012, drift: 0.01, weight: 0.03}
# Fine-tuning on a robot is for when the model is poor, so the model neither teaches nor judges.
default+fine_tuned_on_robot: {rehearsal: null, search: null, keep_best: false, steps: 3000, updates: 30}
model_free+fine_tuned_on_robot: {keep_best: false}
