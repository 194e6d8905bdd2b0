"""A pytest plugin, loaded by conftest.py, that marks the tests and assigns them to workers.

There are two xdist workers per core. Half start with the `real_time` tests, which are mostly
idle. The others start with the `long` tests, so that none of those runs alone at the end.
"""

import gc
from itertools import cycle

import pytest

PROCESS_FIXTURES = {"cli", "ros_domain"}
MARKERS = {
    "real_time": "mostly waits for nodes that run in real time",
    "long": "computes for five seconds or more",
    "starts_process": "starts a process or a ROS node",
}
"""In the order in which their tests are scheduled."""


def pytest_configure(config):
    for name, description in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {description}")


def pytest_itemcollected(item):
    if PROCESS_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.starts_process)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    return 2 * (yield)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Objects created by imports are permanent, so exclude them from garbage collection."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):
        return

    items.sort(key=lambda item: [not each for each in _get_priority_flags(item)])
    group_indices = cycle(range(max(config.workerinput["workercount"] // 2, 1)))
    for item in items:
        if item.get_closest_marker("real_time"):
            item.add_marker(pytest.mark.xdist_group(f"real_time_{next(group_indices)}"))
        elif not any(_get_priority_flags(item)):  # A file's quick tests share fixtures and caches.
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def _get_priority_flags(item):
    return [item.get_closest_marker(name) for name in MARKERS]
