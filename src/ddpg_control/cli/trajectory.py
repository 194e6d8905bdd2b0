"""The `rewrite-trajectory` command."""

from pathlib import Path
from typing import Annotated

import typer

from ddpg_control.cli.common import Json, print_json
from ddpg_control.files import check_output_file

app = typer.Typer()


@app.command("rewrite-trajectory")
def rewrite_trajectory(
    plan: Annotated[Path, typer.Argument(help="A JointTrajectory as YAML or JSON, or a CSV file.")],
    tuned: Annotated[Path, typer.Argument(help="The directory that autotune wrote for the arm.")],
    out: Annotated[Path, typer.Option(help="The new trajectory: a .yaml, .json or .csv file.")],
    controller: Annotated[
        str | None, typer.Option(help="feedforward or ddpg. [default: the recommended one]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Offset a planned trajectory, so that an arm follows the plan.

    Send the result to joint_trajectory_controller in place of the plan.
    """
    from ddpg_control.analysis.report import print_table
    from ddpg_control.analysis.servo.tables import build_rewrite_table
    from ddpg_control.recordings.servo.trajectory_file import check_suffix, read_plan
    from ddpg_control.text import escape_controls
    from ddpg_control.workflows.rewrite_trajectory import rewrite_plan

    check_suffix(check_output_file(out))
    result = rewrite_plan(read_plan(plan), tuned, controller)
    result.save(out)
    if as_json:
        print_json({**result.to_json(), "trajectory": out})
        return
    columns = result.direct_errors, result.errors, result.max_offsets
    print_table(build_rewrite_table(result.robot, result.controller_name, *columns))
    print(
        escape_controls(f"Wrote {len(result.plan.waypoints.times)} points to {out}."),
        f"The planned motion starts at {result.lead_in_s:.2f} s.",
    )
    print("A trajectory controller counts the offsets as error; keep its tolerances above them.")
