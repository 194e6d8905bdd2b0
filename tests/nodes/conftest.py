from contextlib import ExitStack, closing

import pytest


@pytest.fixture
def create_rover(ros_node):
    from tests.support.rover import Rover

    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(Rover(ros_node, **options)))


@pytest.fixture
def launch_on_robot(launch_graph, tmp_path):
    from tests.support.rover import LIMITS

    (tmp_path / "robot.yaml").write_text(LIMITS.model_dump_json(exclude_unset=True))

    def launch(kind="control", params=None, **arguments):
        if params:
            (tmp_path / "params.yaml").write_text(params)
            arguments["params_file"] = "params.yaml"
        defaults = {"robot": "robot.yaml"} | ({"policy": "pid"} if kind == "control" else {})
        return launch_graph(kind, sim="false", **defaults | arguments)

    return launch
