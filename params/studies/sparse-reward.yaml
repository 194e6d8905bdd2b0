# Yang et al.'s experiment under their Table 1. An epoch is 100 episodes. Cheapest methods first.
title: Sparse rewards on FetchReach, under the settings of Yang et al.
tasks: fetch_reach
methods:
  - {name: random, method: paper+random, episodes: 2, settings: {eval_every: 1, eval_episodes: 50}}
  - {name: cloning, method: paper+cloning}
  - {name: her, method: paper+her}
  - {name: shaping, method: paper+shaping}
  - {name: curriculum, method: paper+curriculum}
  - {name: hierarchical, method: paper+hierarchical}
  - {name: curiosity, method: paper+curiosity}
  - {name: ddpg, method: paper+ddpg, episodes: 50000}
settings: {eval_episodes: 20}
episodes: 10000
stay_solved: 5
axis: episodes
