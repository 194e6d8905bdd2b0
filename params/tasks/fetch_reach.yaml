# `base` is shared by all methods; a method's name holds what it changes on this task.
base:
  steps: 200000
  round_steps: null
  updates: 25
  warmup_rounds: 8
  noise: {sigma: 0.5, uniform: 0.3}
  normalize: true
  gamma: 0.95
  tau: 0.05
  critic_rate: 0.01
  value_range: [-20, 0]
  effort: 0.1
  eval_every: 5
  eval_episodes: 50
  solved_at: 0.9
cloning:
  cloning: {weight: 10}
curriculum:
  curriculum: {start: 0.1, episodes: 6}
hierarchical:
  hierarchical: {tolerance: 0.03}
default:
  steps: 500
  goal: {relative: true}
  round_steps: 25
  updates: 100
  warmup_rounds: 2
  her: {}
  mirror: true
  turns: true
  gamma: 0.8
  value_range: [-5, 0]
  eval_every: 2
  solved_at: 0.95
# default+precise, the shipped policy, ends at the goal itself and not just within 5 cm of it.
precise:
  steps: 10000
  goal: {tolerance: 0.0015}
  her: {k: 8}
  gamma: 0.9
  value_range: [-10, 0]
  updates: 50
  noise: {sigma: 0.15, uniform: 0.1}
  effort: 0.003
  final_rate: 0.02
  eval_every: 100
# Table 1 of Yang et al., with their reward and schedule. An epoch is 100 episodes.
paper:
  steps: 1000000
  goal: {success_reward: 1, ends_on_success: true, episode_steps: 20}
  updates: 40
  warmup_rounds: 0
  noise: {sigma: 0.1, uniform: 0.1}
  hidden: [64]
  normalize: false
  gamma: 0.98
  tau: 0.05
  actor_rate: 0.001
  critic_rate: 0.001
  batch: 64
  value_range: [-20, 1]
  effort: 0.0
  eval_every: 100
paper+shaping:
  shaping: {weight: 100}
paper+cloning:
  cloning: {weight: 1, episodes: 100}
paper+curiosity:
  curiosity: {weight: 0.05, goal_weight: 0, rate: 0.001}
paper+curriculum:
  curriculum: {start: 0.333, episodes: 300}
