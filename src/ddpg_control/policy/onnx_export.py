"""A policy as one ONNX graph, from raw observation to physical action."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from ddpg_control.control.controller import Measurement
from ddpg_control.control.planner import Plan
from ddpg_control.errors import RunError
from ddpg_control.models.history import HISTORY_SIZE, linearize_history
from ddpg_control.policy.history import HistorySpec
from ddpg_control.policy.history_controller import HistoryController
from ddpg_control.policy.policy import PLAN_SIZE, Level, Policy, ResidualActuation

OPSET, IR_VERSION = 17, 8
MEASUREMENT_SIZE, STATE_SIZE = len(Measurement._fields), HISTORY_SIZE + 1
"""A state is the last observation, and 1 once the controller has started."""
TOLERANCE = 1e-3
"""As a fraction of the action range. A high-gain policy amplifies the runtimes' rounding."""


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, name: str = "", **options: int) -> str:
        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
                value = self.constants[-1].name
            names.append(value)
        name = name or f"x{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **options))  # type: ignore[arg-type]
        return name

    def add_level(self, level: Level, observation: str, name: str) -> str:
        x, actuation = observation, level.actuation
        for index, (weight, bias) in enumerate(level.layers):
            relu = level.activation == "relu" and 0 < index < len(level.layers) - 1
            x = self.add("Relu" if relu else "Tanh", self.add("Gemm", x, weight, bias))
        x = self.add("Mul", x, actuation.scale)
        if isinstance(actuation, ResidualActuation):
            x = self.add_residual(observation, x)
        else:
            x = self.add("Add", self.add("Gemm", observation, actuation.carry, actuation.center), x)
        return self.add("Min", self.add("Max", x, actuation.low), actuation.high, name=name)

    def add_history(self, spec: HistorySpec) -> str:
        """Compute the observation from `measurement` and `state`, and output `next_state`."""

        def take(name: str, start: int, end: int) -> str:
            return self.add("Slice", name, np.array([start]), np.array([end]), np.array([1]))

        error, velocity, applied, rate, position = (
            take("measurement", index, index + 1) for index in range(MEASUREMENT_SIZE)
        )
        dead_zone, gravity, down, offset = spec.constants[:4, None].astype(np.float32)
        ignored = self.add("Min", self.add("Max", error, -dead_zone), dead_zone)
        sine = self.add("Sin", self.add("Sub", position, down))
        load = self.add("Add", self.add("Mul", sine, gravity), offset)
        values = (
            self.add("Sub", error, ignored),
            rate,
            load,
            velocity,
            self.add("Sub", applied, load),
        )
        signals = self.add("Concat", *values, axis=1)
        transition, running = (each.astype(np.float32) for each in linearize_history(spec.blends))
        steady = linearize_history(spec.blends, is_started=False)[1].astype(np.float32)
        flag = take("state", HISTORY_SIZE, STATE_SIZE)
        retained = self.add("MatMul", take("state", 0, HISTORY_SIZE), transition)
        observation = self.add(
            "Where",
            self.add("Greater", flag, np.zeros(1, np.float32)),
            self.add("Add", retained, self.add("MatMul", signals, running)),
            self.add("MatMul", signals, steady),
        )
        started = self.add("Max", flag, np.ones(1, np.float32))
        self.add("Concat", observation, started, name="next_state", axis=1)
        return observation

    def add_residual(self, observation: str, residual: str) -> str:
        """The planned command plus `residual` × its sensitivity, with dead band compensation."""
        command, sensitivity, threshold, minimum, idle = (
            self.add(
                "Gather", observation, np.array([Plan._fields.index(name) - PLAN_SIZE]), axis=1
            )
            for name in (
                "command",
                "command_sensitivity",
                "pulse_threshold",
                "dead_band_edge",
                "idle_command",
            )
        )
        command = self.add("Add", command, self.add("Mul", sensitivity, residual))
        magnitude = self.add("Abs", command)
        pulse = self.add("Mul", self.add("Sign", command), self.add("Max", magnitude, minimum))
        return self.add("Where", self.add("GreaterOrEqual", magnitude, threshold), pulse, idle)


def to_onnx(policy: Policy) -> bytes:
    """Serialize a graph that maps `observation` [batch, size] to `action`.

    A two-level policy also takes `age`, the steps since reset, and `last_subgoal`, and outputs the
    `subgoal` for the next call. A policy with full authority takes a `measurement` and a `state`,
    which starts as zeros, in place of `observation`, and outputs the `next_state`.

    Raises:
        RunError: The graph's actions in onnxruntime differ from those of `policy`.
    """

    def declare(name: str, size: int, dtype: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, dtype, ["batch", size])

    graph, input_name = _Graph(), "observation"
    inputs = [declare(input_name, policy.observation_size)]
    outputs = [declare("action", len(policy.levels[-1].actuation.scale))]
    if policy.spec.history:
        inputs = [declare("measurement", MEASUREMENT_SIZE), declare("state", STATE_SIZE)]
        outputs.append(declare("next_state", STATE_SIZE))
        input_name = graph.add_history(policy.spec.history)
    if subgoal_steps := policy.spec.subgoal_steps:
        size = len(policy.levels[0].actuation.scale)
        inputs += [declare("age", 1, TensorProto.INT64), declare("last_subgoal", size)]
        outputs.append(declare("subgoal", size))
        phase = graph.add("Mod", "age", np.array([subgoal_steps]))
        is_due = graph.add("Equal", phase, np.array([0]))
        graph.add(
            "Where",
            is_due,
            graph.add_level(policy.levels[0], input_name, ""),
            "last_subgoal",
            name="subgoal",
        )
        state = graph.add("Slice", input_name, np.array([0]), np.array([-size]), np.array([1]))
        input_name = graph.add("Concat", state, "subgoal", axis=1)
    graph.add_level(policy.levels[-1], input_name, "action")
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="ddpg_control",
    )
    helper.set_model_props(model, {"policy": policy.spec.model_dump_json(exclude_none=True)})
    onnx.checker.check_model(model)
    verify = _verify_controller if policy.spec.history else _verify_export
    verify(policy, data := model.SerializeToString())
    return data


def _require_match(error: float) -> None:
    if not error <= TOLERANCE:
        raise RunError(f"the exported graph differs from the policy by {error:.2%} of range")


def _verify_controller(policy: Policy, model: bytes) -> None:
    """Compare the commands of `model` and of the nodes' controller, as `_verify_export` does."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    scales, actuation = np.geomspace(1e-4, 1, 200)[:, None], policy.levels[0].actuation
    rows = np.random.default_rng(0).normal(0, scales, (200, MEASUREMENT_SIZE)).astype(np.float32)
    controller, state = HistoryController(policy), np.zeros((1, STATE_SIZE), np.float32)
    for row in rows:
        action, state = session.run(None, {"measurement": row[None], "state": state})
        error = abs(action.item() - controller.command(Measurement(*row.tolist())))
        _require_match(error / (actuation.high - actuation.low).item())


def _verify_export(policy: Policy, model: bytes) -> None:
    """Compare the actions of `model` and `policy` over one episode of log-spaced magnitudes."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    scales = np.geomspace(1e-3, 1, 200)[:, None]
    observations = np.random.default_rng(0).normal(0, scales, (200, policy.observation_size))
    subgoal = np.zeros((1, len(policy.levels[0].actuation.scale)), np.float32)
    actuation = policy.levels[-1].actuation
    policy.reset()
    for age, observation in enumerate(observations.astype(np.float32)):
        feed = {"observation": observation[None]}
        if policy.spec.subgoal_steps:
            feed |= {"age": np.array([[age]]), "last_subgoal": subgoal}
        action, *other_outputs = session.run(None, feed)
        subgoal = other_outputs[0] if other_outputs else subgoal
        error = np.abs(action[0] - policy.act(observation)) / (actuation.high - actuation.low)
        _require_match(error.max())
    policy.reset()
