format: 1
recommended: ddpg
