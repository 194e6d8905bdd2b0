"""The `pid` node under the name `arm_pid`, which selects the arm's gains."""

from ddpg_control.nodes.pid import PidNode
from ddpg_control.ros.node import run_node

if __name__ == "__main__":
    PidNode.name = "arm_pid"
    run_node(PidNode)
