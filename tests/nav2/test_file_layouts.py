"""`nav2` reads every layout that ROS does, and edits only the changed values.

In a layout, « and » enclose the text that is expected to be replaced.
"""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddpg_control.errors import InputError
from tests.nav2.helpers import (
    FULL_STACK,
    RATE_LIMITED_ROBOT,
    SKID_STEER,
    SMOOTHER,
    assert_unchanged_lines_are_kept,
    create_robot,
    load_yaml,
    run_check,
)

DWB_ACCELERATIONS = "FollowPath.acc_lim_theta: 3.2", "FollowPath.decel_lim_theta: -3.2"
DWB = "\n    ".join(
    [
        "controller_server:\n  ros__parameters:",
        *DWB_ACCELERATIONS,
        "FollowPath:\n      max_vel_theta: «2.0»\n",
    ]
)
MPPI = "plugin: nav2_mppi_controller::MPPIController"
LAYOUTS = {
    "windows": ("\ufeff" + DWB.replace("\n", "  # Größe\r\n"), "1.0"),
    "tab": (DWB.replace(" «2.0»", "\t«2.0»\t# fast"), "1.0"),
    "integer": (DWB.replace("2.0", "2"), "1.0"),
    "exponent": (DWB.replace("2.0", "2e0"), "1.0"),
    "duplicate key": (DWB.replace("Path:", "Path:\n      max_vel_theta: 0.5"), "1.0"),
    "wildcard": (DWB.replace("controller_server", "/**"), "1.0"),
    "namespace": (DWB.replace("controller_server", "/a/b/controller_server"), "1.0"),
    "wildcard over a node": (
        DWB.replace("controller_server", "/**") + "controller_server: {ros__parameters: {a: 1}}",
        "1.0",
    ),
    "nested": (
        "/**: {controller_server: {ros__parameters: {FollowPath.max_vel_theta: «2.0», "
        + ", ".join(DWB_ACCELERATIONS) + "}}}",
        "1.0",
    ),
    "alias": ("top: &top 2.0\n" + DWB.replace("2.0", "*top"), "1.0"),
    "anchor": (
        DWB.replace("«2.0»", "&top «2.0»\n      max_vel_x: «*top»"), "1.0", "2.0",
    ),
    "merge": (
        "a: &a {max_vel_theta: «2.0»}\n" + DWB.replace("max_vel_theta: «2.0»", "<<: [*a]"),
        "1.0",
    ),
    "block list": (SMOOTHER + "    max_velocity:\n    - 0.50\n    - 0.0\n    - «2.5» # z\n", "1.0"),
    "six axes": (SMOOTHER + "    max_velocity: [1.0, 0.0, 0.0, 3.0, 3.0, «3.0»]", "1.0"),
    "list alias": (
        SMOOTHER + "    max_velocity: &top [1.0, 0.0, «3.0»]\n    max_accel: «*top»\n",
        "1.0",
        "[1.0, 0.0, 3.0]",
    ),
    "placeholder": (SMOOTHER + "    max_velocity: [$(var speed), 0.0, «3.0»]\n", "1.0"),
    "added in flow": (
        f"controller_server: {{ros__parameters: {{FollowPath: {{{MPPI}«» }}}}}}", ", wz_max: 1.0",
    ),
    "added at the end": (
        DWB.replace("max_vel_theta: «2.0»\n", f"{MPPI} # c«»").replace("\n", "\r\n"),
        "\r\n      wz_max: 1.0",
    ),
    "added after an empty value": (
        DWB.replace("max_vel_theta: «2.0»", f"{MPPI}\n      empty:«»\n# next\nother: 1"),
        "\n      wz_max: 1.0",
    ),
    "added after text": (
        DWB.replace("max_vel_theta: «2.0»", f"{MPPI}\n      text: |\n        a«»\n\nother: 1"),
        "\n      wz_max: 1.0",
    ),
}  # fmt: skip


@given(
    gain=st.floats(0.3, 1.6),
    lag_s=st.floats(0, 2),
    delay_s=st.floats(0, 0.5),
    rate_limit=st.none() | st.floats(0.6, 3),
    accel_limit=st.none() | st.floats(0.2, 6),
    dead_band=st.just(0.0) | st.floats(0.01, 0.35),
)
@settings(max_examples=12)
def test_the_copy_differs_by_the_listed_changes_alone(**model):
    result = run_check(FULL_STACK, create_robot(**model), "lyrical")
    expected_changes = {
        change.parameter.replace(".", ".ros__parameters.", 1): change.new
        for change in result.changes
    }
    corrected = load_yaml(result.corrected_text)
    assert corrected == load_yaml(FULL_STACK) | expected_changes
    assert all(type(corrected[name]) in (float, bool, list) for name in expected_changes)
    assert_unchanged_lines_are_kept(FULL_STACK, result)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_marked_bytes_change(layout):
    text, *replacements = LAYOUTS[layout]
    parts = text.replace("»", "«").split("«")
    original = "".join(parts)
    parts[1::2] = replacements
    assert run_check(original, RATE_LIMITED_ROBOT).corrected_text == "".join(parts)


def test_a_missing_server_is_added_in_its_namespace():
    text = "/**:\n" + "".join(f"  {line}\n" for line in FULL_STACK.splitlines())
    corrected = load_yaml(run_check(text, RATE_LIMITED_ROBOT).corrected_text)
    assert corrected["/**.velocity_smoother.ros__parameters.max_velocity"] == [0.5, 0.0, 1.0]


def test_a_placeholder_is_kept_and_reported():
    result = run_check(DWB.replace("«2.0»", "$(var top)"), RATE_LIMITED_ROBOT)
    assert not result.changes
    assert any("$(var top)" in note and "not checked" in note for note in result.notes)


ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("amcl: {ros__parameters: {}}", "has no ros__parameters for controller_server"),
        (DWB.replace("«2.0»", "'2.0'"), "remove the quotes"),
        ("a: [1", "not valid YAML"),
        ("a: &a [*a]", "no anchor"),
        (ALIAS_BOMB, "aliases expanded"),
        ("[" * 100, "nested deeper"),
    ],
)
def test_an_invalid_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        run_check(text, RATE_LIMITED_ROBOT)


def test_third_party_files_are_corrected_in_place(outside_data):
    paths = [*outside_data.glob("nav2/*/*.yaml"), *outside_data.glob("ros2_control/*.yaml")]
    assert len(paths) >= 9
    for path in paths:
        text = path.read_bytes().decode()
        result = run_check(text, SKID_STEER)
        assert result.changes, path
        assert_unchanged_lines_are_kept(text, result)
