"""Compares an arm's controllers on references and an ensemble member that training never used.

The model's errors on the log are added to its positions, since a policy can cancel all that the
model predicts, and none of what it misses.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.verdict import Verdict
from ddpg_control.control.servo.controller import DIRECT, FEEDFORWARD, POLICY
from ddpg_control.control.servo.limits import ArmLimits
from ddpg_control.control.servo.tracking import ReferenceEncoder, ReferenceFeatures, TrackingLaw
from ddpg_control.control.servo.tracking_controller import TrackingDesign
from ddpg_control.learning.servo.classical import DELAY_MARGIN_S
from ddpg_control.learning.servo.episodes import Scenario, encode_references
from ddpg_control.models.servo.arm import ArmSimulator
from ddpg_control.models.servo.dynamics import ServoParameters

CONDITIONS = PREVIEW, NO_PREVIEW, PAYLOAD, LATENCY = "preview", "no_preview", "payload", "latency"
TRIAL_COUNT, MOTION_S, STOP_S, REST_S = 8, 8.0, 1.0, 2.0
"""Each condition has this many references. They slow down for `STOP_S`, and then rest."""
PAYLOAD_FACTOR, LATENCY_S = 1.5, DELAY_MARGIN_S
"""The payload multiplies the static load and the inertia. The latency is added to the delay."""
MIN_ADVANTAGE = 1.05
"""The ratio of errors at which a controller is preferred to a simpler one."""
MAX_REST_MOTION = 0.15
"""A joint oscillates if its standard deviation in the last second exceeds this fraction of the
recording's tracking error."""


class ArmComparison(NamedTuple):
    """Each dictionary has the controllers' names as keys."""

    errors: dict[str, np.ndarray]
    """RMS, [condition, joint]."""
    oscillations: dict[str, np.ndarray]
    """[condition, joint]: whether the joint keeps moving at rest."""
    traces: dict[str, np.ndarray]
    """The error along the first reference, [step, joint]."""
    is_usable: np.ndarray

    def compute_advantage(self, name: str, baseline: str) -> np.ndarray:
        """Return `baseline`'s error ÷ `name`'s by condition: the joints' geometric mean."""
        ratios = (self.errors[baseline] + 1e-12) / (self.errors[name] + 1e-12)
        return np.exp(np.log(ratios[:, self.is_usable]).mean(axis=1))

    def list_faults(self, name: str, joint_names: tuple[str, ...]) -> list[str]:
        checks = {
            "is worse than direct": ~(self.errors[name] <= MIN_ADVANTAGE * self.errors[DIRECT]),
            "oscillates at rest": self.oscillations[name],
        }
        return [
            f"{name} {fault} on {joint_names[joint]}, in the condition '{CONDITIONS[condition]}'."
            for fault, mask in checks.items()
            for condition, joint in np.argwhere(mask & self.is_usable)
        ]

    def select_controller(self, joint_names: tuple[str, ...]) -> tuple[str, Verdict]:
        """Return the simplest controller that no faultless one clearly beats, and the verdict."""
        best, notes = DIRECT, []
        for name in FEEDFORWARD, POLICY:
            notes += (faults := self.list_faults(name, joint_names))
            advantage = self.compute_advantage(name, best)
            if not faults and advantage[0] >= MIN_ADVANTAGE and min(advantage) > 1 / MIN_ADVANTAGE:
                best = name
        if best == DIRECT:
            sentence = "No controller is clearly better than direct in every condition."
        else:
            preview, no_preview, *_ = self.compute_advantage(best, DIRECT)
            sentence = (
                f"{best} tracks with {preview:.1f} times less error than direct, and "
                f"{no_preview:.1f} times less with no preview."
            )
        ratio = self.compute_advantage(POLICY, FEEDFORWARD)[0]
        recommendation = f"Run {best}. The error of ddpg is {1 / ratio:.0%} of feedforward's."
        return best, Verdict(sentence, recommendation, notes=notes)


def _sample_trials(scenario: Scenario, rng: np.random.Generator, future_count: int) -> np.ndarray:
    """Return references whose clock slows to a stop, repeated for each condition."""
    period = scenario.model.period
    time = period * np.arange(round((MOTION_S + REST_S) / period) + future_count)
    clock = np.cumsum((1 - np.cos(np.pi * ((MOTION_S - time) / STOP_S).clip(0, 1))) / 2) - 1
    references = scenario.sample_references(rng, len(time), TRIAL_COUNT)
    index, fraction = clock.astype(int), (clock % 1)[:, None, None]
    stopped = references[index] * (1 - fraction) + references[index + 1] * fraction
    return np.tile(stopped, len(CONDITIONS))


def compare_controllers(
    scenario: Scenario, designs: Mapping[str, TrackingDesign], is_usable: np.ndarray, seed: int
) -> ArmComparison:
    """Simulate `direct` and each of `designs` on the coupled model, under the same conditions."""
    model, scales, limits = scenario[:3]
    assert model.residual
    rng, encoder = np.random.default_rng([seed, 13]), ReferenceEncoder(model, scales, limits)
    future, conditions = encoder.estimator.future_count, np.repeat(CONDITIONS, TRIAL_COUNT)
    references = _sample_trials(scenario, rng, future)
    features = encode_references(encoder, references, future * (conditions != NO_PREVIEW))
    setpoints, has_payload = features.setpoint, conditions == PAYLOAD
    varied = scenario.vary_parameters(rng, np.ones(len(conditions)))
    extra_mass = (PAYLOAD_FACTOR - 1) * has_payload
    parameters: ServoParameters = varied._replace(
        inertia=varied.inertia * (1 + extra_mass),
        delay=varied.delay + LATENCY_S / model.period * (conditions == LATENCY),
    )
    member = model.residual.select_member(model.residual.member_count - 1)
    plant = replace(model, parameters=parameters, residual=member)
    rest_steps = round(REST_S / model.period)
    model_errors = scenario.sample_model_errors(rng, setpoints)
    disturbances = extra_mass * model.static_load.compute_load(setpoints)
    noise = scenario.noise * rng.standard_normal(setpoints.shape)
    limits = ArmLimits(*(each[:, None] for each in limits))

    result = ArmComparison({}, {}, {}, is_usable)
    for name, design in {DIRECT: None, **designs}.items():
        simulator, command = ArmSimulator(plant, setpoints[0] - model_errors[0]), setpoints[0]
        law, errors = design and TrackingLaw(*design, setpoints[0]), np.empty_like(setpoints)
        for step, reference in enumerate(map(ReferenceFeatures._make, zip(*features, strict=True))):
            position = simulator.position + model_errors[step]
            errors[step] = position - reference.setpoint
            requested, measured = reference.setpoint, position + noise[step]
            if law:
                requested = law.request_command(reference, measured, command).requested
            command = limits.limit_command(requested, reference.setpoint, command)
            simulator.step(command, disturbances[step])
        trials = errors.reshape(*errors.shape[:2], len(CONDITIONS), TRIAL_COUNT)
        result.errors[name] = np.sqrt(np.mean(trials[:-rest_steps] ** 2, axis=(0, 3))).T
        motion = trials[-rest_steps // 2 :].std(axis=0).mean(axis=-1)
        result.oscillations[name] = ~(motion <= MAX_REST_MOTION * scales.error + scenario.noise).T
        result.traces[name] = errors[..., 0]
    return result
