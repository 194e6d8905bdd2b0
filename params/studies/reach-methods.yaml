# Each sparse-reward method alone on our base settings, on seeds that no tuning used.
title: The sparse-reward methods on FetchReach
tasks: fetch_reach
methods:
  - ddpg
  - curiosity
  - curriculum
  - shaping
  - cloning
  - her
  - hierarchical
  - {name: motion surprise only, method: curiosity, settings: {curiosity.goal_weight: 0}}
first_seed: 1000
seeds: 20
seeds_per_group: 10
stay_solved: 1
give_up: true
