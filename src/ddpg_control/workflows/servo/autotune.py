"""From an arm's log to its model, `feedforward`, `ddpg` and a verdict."""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.control.servo.controller import FEEDFORWARD, POLICY
from ddpg_control.errors import InputError
from ddpg_control.files import create_output_directory
from ddpg_control.learning.servo.episodes import Scenario
from ddpg_control.learning.servo.trainer import ServoTrainer
from ddpg_control.loops.deployment import ROBOT_FILE, save_verdict
from ddpg_control.loops.servo_files import CONTROLLER_FILES, save_design
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.text import escape_controls
from ddpg_control.workflows.servo.comparison import CONDITIONS, ArmComparison, compare_controllers
from ddpg_control.workflows.servo.identify import ArmIdentification, identify_arm, save_arm
from ddpg_control.workflows.servo.report import REPORT_FILE, write_page


class ArmAutotuneResult(NamedTuple):
    directory: Path
    fit: ArmIdentification
    comparison: ArmComparison

    def to_json(self) -> dict[str, object]:
        names = self.fit.robot.names
        recommended, verdict = self.comparison.select_controller(names)
        errors = {
            controller: {
                condition: dict(zip(names, row.tolist(), strict=True))
                for condition, row in zip(CONDITIONS, rows, strict=True)
            }
            for controller, rows in self.comparison.errors.items()
        }
        files = {"robot": ROBOT_FILE, "policy": CONTROLLER_FILES[POLICY], "report": REPORT_FILE}
        return {
            "verdict": verdict.text,
            "recommended": recommended,
            "notes": verdict.notes,
            "rms_error": errors,
            "fit": self.fit.to_json(),
            **{key: self.directory / file for key, file in files.items()},
        }


def create_scenario(fit: ArmIdentification) -> Scenario:
    assert fit.model.residual
    noise = np.array([[model.position_noise] for model in fit.robot.model])
    limit = 5 * np.quantile(abs(fit.model_errors), 0.9, axis=1, keepdims=True)
    # This removes collisions, and most of the sensor's noise.
    errors = convolve1d(fit.model_errors.clip(-limit, limit), [0.25, 0.5, 0.25], axis=1)
    return Scenario(fit.model, fit.model.residual.scales, fit.robot.limits, noise, errors)


def autotune_arm(
    log: ServoLog, limits: AnyRobot | None, out: Path | None, seed: int = 0, effort: int = 1
) -> ArmAutotuneResult:
    """Write all results to the new or empty `out`, and progress to stderr.

    Args:
        effort: Multiplies the number of iterations of tuning and training.

    Raises:
        InputError: `log` gives no usable model. The report then shows the fit.
    """
    directory, start_time = create_output_directory(out, "autotune"), time.monotonic()

    def log_stage(stage: int, text: str) -> None:
        print(f"[{stage}/4] {time.monotonic() - start_time:4.1f} s  {text}", file=sys.stderr)

    log_stage(1, "Fitting a model")
    fit = identify_arm(log, limits, seed=seed)
    save_arm(fit, directory / ROBOT_FILE)
    if fit.is_poor:
        write_page(directory / REPORT_FILE, fit)
        lines = [fit.headline, *fit.findings, f"The fit is shown in {directory / REPORT_FILE}"]
        raise InputError("\n  ".join(map(escape_controls, lines)))

    log_stage(2, "Tuning the feedforward and its PI")
    scenario = create_scenario(fit)
    trainer = ServoTrainer(scenario, fit.is_usable[:, None].astype(float), seed)
    designs = {FEEDFORWARD: trainer.tune_feedforward(effort)}
    log_stage(3, "Training the policy")
    designs[POLICY] = trainer.train_policy(effort)
    for name, design in designs.items():
        save_design(directory / CONTROLLER_FILES[name], fit.robot, design)

    log_stage(4, "Comparing the three in simulation")
    comparison = compare_controllers(scenario, designs, fit.is_usable, seed)
    save_verdict(directory, comparison.select_controller(fit.robot.names)[0])
    write_page(directory / REPORT_FILE, fit, comparison)
    return ArmAutotuneResult(directory, fit, comparison)
