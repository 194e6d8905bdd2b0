# How much is due to small-sample replay: only the sampler changes, on seeds used nowhere else.
title: Small-sample replay on cart-pole
tasks: cartpole
methods:
  - ddpg
  - method: small_sample
    vary:
      small_sample: {k: [2, 8], alpha: [0.4, 1.0], importance_weights: [false, true]}
  - default
  - method: default+small_sample
    settings: {small_sample.ramp_updates: 100}
    vary: {small_sample.importance_weights: [false, true]}
first_seed: 1000
seeds_per_group: 10
stay_solved: 1
give_up: true
axis: episodes
