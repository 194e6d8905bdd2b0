# samplers.yaml with three seeds and one choice of k and alpha.
title: Small-sample replay on cart-pole, in brief
tasks: cartpole
methods: [ddpg, small_sample]
vary: {small_sample.importance_weights: [false, true]}
seeds: 3
first_seed: 1000
stay_solved: 1
give_up: true
axis: episodes
