# heading.yaml with two seeds.
title: Steering the car, after Zhang and Xiong, in brief
tasks: heading
methods: model_free
seeds: 2
seeds_per_group: 1
axis: episodes
