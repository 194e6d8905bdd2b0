# Zhang and Xiong's figures 2 and 3. The first three methods differ only in their sampler.
title: Cart-pole, after Zhang and Xiong
tasks: cartpole
methods:
  - ddpg
  - per
  - small_sample
  - default
  # As many updates a step as `default` makes, where textbook DDPG makes one.
  - {name: ddpg_x3, method: ddpg, settings: {updates: 30, tau: 0.15}}
seeds_per_group: 10
stay_solved: 2
give_up: true
axis: episodes
