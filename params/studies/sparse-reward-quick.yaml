# The first epochs of sparse-reward.yaml: enough to see hindsight take off, and no more.
title: Sparse rewards on FetchReach, the first four epochs
tasks: fetch_reach
methods:
  - {name: random, method: paper+random, episodes: 1}
  - {name: cloning, method: paper+cloning}
  - {name: her, method: paper+her}
  - {name: shaping, method: paper+shaping}
  - {name: curriculum, method: paper+curriculum}
  - {name: hierarchical, method: paper+hierarchical}
  - {name: curiosity, method: paper+curiosity}
  - {name: ddpg, method: paper+ddpg}
settings: {eval_episodes: 20}
seeds: 2
episodes: 400
stay_solved: 2
axis: episodes
