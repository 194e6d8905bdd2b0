"""Builds an arm's model and controllers from its files, and writes the learned ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ddpg_control.control.servo.controller import DIRECT, FEEDFORWARD, POLICY, ArmController
from ddpg_control.control.servo.robot import RADIANS_PER_UNIT, ArmRobot
from ddpg_control.control.servo.tracking import BASIS, TrackingGains
from ddpg_control.control.servo.tracking_controller import TrackingController, TrackingDesign
from ddpg_control.errors import InputError
from ddpg_control.files import read_bytes
from ddpg_control.models.servo.arm import ArmModel, ServoResidual
from ddpg_control.models.servo.dynamics import ServoParameters, StaticLoad
from ddpg_control.models.servo.network import JointNetworks, MotionScales
from ddpg_control.policy.archive import save_archive, unpack_archive

CONTROLLER_FILES = {FEEDFORWARD: "feedforward.safetensors", POLICY: "policy.safetensors"}
RESIDUAL_KIND, CONTROLLER_KIND, FORMAT = "servo residual", "servo controller", 2
"""A controller of format 1 lacks the last term of `BASIS`."""
MAX_ARCHIVE_BYTES = 16 * 2**20


def build_parametric_model(robot: ArmRobot) -> ArmModel:
    """Return the model without its residual. Raises `InputError` if `robot` has only limits."""
    if not robot.model:
        raise InputError(f"arm '{robot.name}' has no fitted model; run 'ddpg-control identify'")
    period, rows = robot.period, []
    for model in robot.model:
        times = model.lag_s / period, model.delay_s / period, model.inertia_s2 / period**2
        max_drive = model.rate_limit * max(model.lag_s, 1e-3) if model.rate_limit else np.inf
        forces = model.dead_band, model.backlash, max_drive, model.load_friction
        profile = (model.acceleration_limit or np.inf) * period**2, model.braking_fraction
        rows.append((*times, *forces, *profile, model.offset, 1 - 1 / model.gain))
    *parameters, offset, slope = np.transpose(rows)[..., None]
    terms = [(joint, term) for joint, model in enumerate(robot.model) for term in model.sag]
    frequencies = np.zeros((len(terms), len(rows)))
    sines, cosines = np.zeros((2, len(rows), len(terms)))
    for index, (joint, term) in enumerate(terms):
        frequencies[index] = [
            term.angle.get(each.name, 0) * RADIANS_PER_UNIT[each.unit] for each in robot.joints
        ]
        sines[joint, index], cosines[joint, index] = term.sin, term.cos
    load = StaticLoad(offset, slope, frequencies, sines, cosines)
    return ArmModel(period, ServoParameters(*parameters), load)


def build_arm_model(robot: ArmRobot) -> ArmModel:
    """Raises `InputError` if `robot` has only limits, or its residual's file is invalid."""
    model = build_parametric_model(robot)
    if robot.residual is None:
        return model
    with _open_archive(robot.residual, RESIDUAL_KIND, robot) as arrays:
        residual = ServoResidual(_read_networks(arrays), _read_scales(arrays))
    return ArmModel(model.period, model.parameters, model.static_load, residual)


def load_arm_controller(robot: ArmRobot, directory: Path, name: str) -> ArmController:
    """Load a controller from `autotune`'s `directory`. `direct` needs only `robot`'s limits.

    Raises:
        InputError: The controller's file is missing, invalid or for another arm.
    """
    if name == DIRECT:
        return ArmController(robot)
    with _open_archive(directory / CONTROLLER_FILES[name], CONTROLLER_KIND, robot) as arrays:
        gains = TrackingGains(*(arrays[field] for field in TrackingGains._fields))
        missing_terms = (0, 0), (0, len(BASIS) - gains.feedforward.shape[1])
        gains = gains._replace(feedforward=np.pad(gains.feedforward, missing_terms))
        actor = _read_networks(arrays) if name == POLICY else None
        design = TrackingDesign(gains, _read_scales(arrays), actor)
    return TrackingController(robot, build_parametric_model(robot), design)


def save_residual(path: Path, robot: ArmRobot, residual: ServoResidual) -> None:
    arrays = residual.scales._asdict() | _name_layers(residual.networks)
    save_archive(path, RESIDUAL_KIND, FORMAT, _describe_arm(robot), arrays)


def save_design(path: Path, robot: ArmRobot, design: TrackingDesign) -> None:
    arrays = design.gains._asdict() | design.scales._asdict()
    arrays |= _name_layers(design.actor) if design.actor else {}
    save_archive(path, CONTROLLER_KIND, FORMAT, _describe_arm(robot), arrays)


def _describe_arm(robot: ArmRobot) -> dict[str, object]:
    return {"period": robot.period, "joints": [f"{x.name} ({x.unit})" for x in robot.joints]}


@contextmanager
def _open_archive(path: Path, kind: str, robot: ArmRobot) -> Iterator[dict[str, np.ndarray]]:
    header, arrays = unpack_archive(read_bytes(path, MAX_ARCHIVE_BYTES), kind, FORMAT, path)
    if header != (expected := _describe_arm(robot)):
        raise InputError(
            f"{path} was learned for {header}, and the robot file has {expected}; restore the "
            "period and the order of the joints, or fit the arm again"
        )
    try:
        yield arrays
    except KeyError as error:
        raise InputError(f"{path}: this {kind} has no array {error}") from error


def _name_layers(networks: JointNetworks) -> dict[str, np.ndarray]:
    """Each array is [network, input + 1, output]. Its last row is the bias."""
    return {f"layer{i}": np.concatenate(each, axis=1) for i, each in enumerate(networks.layers)}


def _read_networks(arrays: Mapping[str, np.ndarray]) -> JointNetworks:
    count = max(sum(name.startswith("layer") for name in arrays), 1)
    layers = [arrays[f"layer{index}"] for index in range(count)]
    return JointNetworks([(each[:, :-1], each[:, -1:]) for each in layers])


def _read_scales(arrays: Mapping[str, np.ndarray]) -> MotionScales:
    return MotionScales(*(arrays[field] for field in MotionScales._fields))
