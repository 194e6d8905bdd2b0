"""The `scenario` node under the name `arm_scenario`, which selects the arm's parameters."""

from ddpg_control.nodes.scenario import Scenario
from ddpg_control.ros.node import run_node

if __name__ == "__main__":
    Scenario.name = "arm_scenario"
    run_node(Scenario)
