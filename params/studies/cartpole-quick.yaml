# cartpole.yaml with three seeds, which stop as soon as they are solved.
title: Cart-pole, after Zhang and Xiong, in brief
tasks: cartpole
methods: [ddpg, per, small_sample, default]
seeds: 3
stay_solved: 1
give_up: true
axis: episodes
