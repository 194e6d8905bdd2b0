# Zhang and Xiong's figures 4 and 5: our model-free recipe, the same with their sampler, and plain DDPG.
title: Steering the car, after Zhang and Xiong
tasks: heading
methods: [model_free, model_free+small_sample, ddpg]
settings: {eval_every: 25}
axis: episodes
