# `base` is shared by all methods; a method's name holds what it changes on this task.
# The base is the tuning with which textbook DDPG needed the fewest episodes, on seeds from 100.
base:
  steps: 10000
  warmup_rounds: 2
  batch: 64
  tau: 0.4
  critic_rate: 0.01
  eval_every: 10
  solved_at: 950
  best_score: 1000
default:
  steps: 3000
  updates: 30
  normalize: true
  mirror: true
  odd_actor: true
  actor_hidden: [16]
  effort: 0.1
  tau: 0.15
  actor_rate: 0.006
  final_rate: 0.05
  value_range: [0, 100]
