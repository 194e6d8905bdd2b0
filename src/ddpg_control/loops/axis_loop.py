"""A loop that is described by a `Model`. One simulation serves every kind of plant."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from ddpg_control.control.controller import ControlKernel, Controller
from ddpg_control.control.feedback import Feedback
from ddpg_control.control.pid import Pid, PidGains
from ddpg_control.control.response import StepResponse
from ddpg_control.loops.loop import Loop
from ddpg_control.loops.tuned_controller import TunedController, unwrap_controller
from ddpg_control.models.model import InitialCondition, Model
from ddpg_control.models.residual import Residual
from ddpg_control.policy.history import AxisScales
from ddpg_control.policy.history_controller import HistoryController
from ddpg_control.policy.policy import Policy
from ddpg_control.safety.status import POLICY
from ddpg_control.sim.axis_environment import AxisEnvironment, record_response
from ddpg_control.sim.plant import Trial
from ddpg_control.sim.residual_file import load_residual

if TYPE_CHECKING:
    from ddpg_control.sim.trial_batch import TrialBatch


class AxisLoop(Loop):
    """A subclass provides these attributes, `list_trials` and `create_gain_spaces`."""

    model: Model
    """The model on which the tuner simulates its candidates."""
    noise_std: tuple[float, float]
    """Of the measured position and velocity."""
    feedback: Feedback
    setpoint_range: tuple[float, float] = -math.inf, math.inf
    max_reference_rate: float = math.inf
    """The highest rate at which a setpoint can be followed. A faster change is a step."""

    def get_feedback(self, kernel: ControlKernel | None = None) -> Feedback:
        """Return the sensing and the limits under which `kernel` is tested."""
        return self.feedback

    def start_trial(self, trial: Trial) -> InitialCondition:
        """Return the plant that `trial.condition` selects, in its initial state."""
        return self.model.start_at_rest()

    def randomize_trials(
        self, trials: Sequence[Trial], rng: np.random.Generator
    ) -> list[InitialCondition] | None:
        """Return new plants for one generation of a search, or None to keep those of `trials`."""
        return None

    def needs_plant(self, trial: Trial) -> bool:
        """Return whether `trial` is reported on a simulator other than `model`, such as MuJoCo."""
        return False

    def create_environment(
        self, trial: Trial, kernel: ControlKernel | None = None
    ) -> AxisEnvironment:
        """Return `trial` on the loop's `Plant`. It serves MuJoCo and uncompiled controllers."""
        raise NotImplementedError

    def deploy_policy(self, policy: Policy) -> TunedController:
        return TunedController(self, super().deploy_policy(policy), POLICY)

    def deploy_baseline(self, name: str, gains: PidGains) -> TunedController:
        return TunedController(self, super().deploy_baseline(name, gains), name)

    def create_kernel(self, controller: Controller) -> ControlKernel | None:
        return controller.kernel if type(controller) in (Pid, HistoryController) else None  # type: ignore[attr-defined]

    def compute_scales(self) -> AxisScales:
        """Return the nominal values that a policy with full authority needs."""
        raise NotImplementedError

    @property
    def residual(self) -> Residual | None:
        """The learned part of the robot file's model. Raises `InputError` for a bad file."""
        return load_residual(self.robot.learned_model if self.robot else None)

    def create_batch(self, trials: Sequence[Trial], is_held_out: bool = False) -> "TrialBatch":
        from ddpg_control.sim.trial_batch import TrialBatch

        return TrialBatch(self, trials, is_held_out)

    def simulate_responses(
        self, controller: Controller, trials: Sequence[Trial]
    ) -> list[StepResponse]:
        from ddpg_control.sim.closed_loop import CompiledController

        kernel, responses = self.create_kernel(unwrap_controller(controller)), []
        for (needs_plant, _), group in groupby(trials, lambda t: (self.needs_plant(t), t.hold_s)):
            if kernel and not needs_plant:
                batch = self.create_batch(list(group), is_held_out=True)
                responses += batch.simulate_responses(kernel)
                continue
            stepwise_controller = CompiledController(kernel) if kernel else controller
            for trial in group:
                environment = self.create_environment(trial, kernel)
                responses.append(record_response(stepwise_controller, environment, self.axis))
        return responses
