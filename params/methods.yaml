# Baselines. Any other method switches on the setting of its name; a file in tasks/ may tune it.
ddpg: {}
random:
  noise: {uniform: 1.0}
  updates: 0
rehearsal: {residual: {}, rehearsal: {}, buffer: 50000}
search: {residual: {}, search: {}}
