# For a joint, these defaults come on top of nodes.yaml.
# A joint reaches its end stop in a fraction of a second, so its timeouts are short.
/**/joint_sensor:
  ros__parameters:
    stale_s: 0.05
/**/guard:
  ros__parameters:
    stale_s: 0.05
