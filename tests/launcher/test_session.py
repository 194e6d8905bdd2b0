"""The launch state that both launchers share, without starting a node."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

pytest.importorskip("rclpy")

from ddpg_control.errors import InputError
from ddpg_control.launcher import isolation
from ddpg_control.launcher.session import MAX_RESTARTS, Session

KILLED = -signal.SIGKILL


@pytest.fixture
def session(ros_domain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messages = []
    with closing(Session("control", {}, messages.append)) as session:
        session.messages = messages
        session.spec = {spec.name: spec for spec in session.specs}
        yield session


@pytest.mark.parametrize(
    ("exits", "is_stopping", "status", "expected"),
    [
        ([("scenario", 0), ("pid", 0), ("guard", -signal.SIGTERM)], True, 0, "namespace /sim"),
        ([("scenario", 0), ("pid", KILLED)], True, 1, "pid died of signal 9"),
        ([("scenario", 0), ("recorder", 1)], True, 1, ""),
        ([("scenario", 0), ("guard", KILLED)], True, 1, "guard died of signal 9"),
        ([("heading_sensor", 0)], True, 1, "heading_sensor was stopped, so the run is stopped"),
        ([("pid", KILLED)], True, 1, "pid died of signal 9"),
        ([("policy", KILLED)], False, 1, "control goes on"),
        ([("recorder", KILLED), ("scenario", 0)], True, 1, "control goes on"),
        ([("guard", 2), ("pid", 1)], True, 2, ""),
    ],
)
def test_node_exits_determine_session_status(session, exits, is_stopping, status, expected):
    assert not any(session.handle_exit(session.spec[name], code) for name, code in exits)
    assert (session.is_stopping, session.exit_status) == (is_stopping, status)
    assert expected in session.messages[-1]


def test_repeated_guard_failures_stop_run(session):
    restarts = [session.handle_exit(session.spec["guard"], 1) for _ in range(MAX_RESTARTS + 1)]
    assert restarts == [True] * MAX_RESTARTS + [False]
    assert (session.is_stopping, session.exit_status) == (True, 1)


def test_simultaneous_simulations_get_different_namespaces(ros_domain):
    with ThreadPoolExecutor(8) as pool:
        claims = dict(pool.map(lambda _: isolation.claim_namespace(None, True), range(8)))
    assert set(claims) == {"/sim", *(f"/sim_{n}" for n in range(2, 9))}
    with pytest.raises(InputError, match="another launch is running in the namespace /sim_2"):
        isolation.claim_namespace("sim_2", True)
    claims.pop("/sim_2").close()
    name, claims["again"] = isolation.claim_namespace(None, True)
    assert name == "/sim_2"
    for namespace_lock in claims.values():
        namespace_lock.close()


def test_only_real_robot_inherits_network_settings():
    shell = {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_STATIC_PEERS": "robot.example",
        "ROS_DISCOVERY_SERVER": "robot.example",
        "FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA",
        "RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp",
        isolation.PROFILE_VARIABLE: "fleet.xml",
        "ROS_DOMAIN_ID": "7",
    }
    assert isolation.build_environment(shell, sim=False) == shell
    assert isolation.build_environment(shell, sim=True) == isolation.LOOPBACK_ENV | {
        "ROS_DOMAIN_ID": "7"
    }


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["contrl"], "did you mean 'control'"),
        (["control", "policy=pid"], "name:=value"),
        (["control", "polcy:=pid"], "did you mean 'policy'"),
        (["control", "policy_file:=missing"], "no such file"),
        (["control", "bag:=existing"], "existing is not empty"),
        (["train", "out:=existing"], "existing is not empty"),
    ],
)
def test_invalid_input_prints_one_line_and_creates_nothing(
    cli, ros_domain, tmp_path, arguments, expected
):
    (tmp_path / "existing").mkdir()
    (tmp_path / "existing/data").write_text("kept")
    (line,) = cli("launch", *arguments, status=2).stderr.splitlines()
    assert expected in line
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data", "existing"]


@pytest.mark.parametrize("domain", ["seven", "233", "-1"])
def test_invalid_domain_id_is_rejected(monkeypatch, domain):
    monkeypatch.setenv("ROS_DOMAIN_ID", domain)
    with pytest.raises(InputError, match="ROS_DOMAIN_ID"):
        isolation.claim_namespace(None, True)
