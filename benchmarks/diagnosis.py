"""How often `identify` names the fault in a joint's log, and how often it invents one.

Run `python -m benchmarks.diagnosis [FIRST_SEED]`. The tests were developed on
seeds under 2000.
"""

import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

from benchmarks.joint_plants import draw_joint, record_log
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.procedure import identify_recording
from tests.support.joint_logs import DEFECTS, LIMITS, make_arm_log, make_joint_log, make_servo_log
from tests.support.joints import record_moves, sample_joint, simulate_slide_log, write_csv

FIRST_SEED, FAULT_SEED_COUNT = 5000, 6
DURATION_S = 20
ENCODER_COUNT = math.tau / 4096
Columns = dict[str, np.ndarray]
CORRUPTIONS: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray], str]] = {
    "Reversed drive": ("command", np.negative, "reverse one"),
    "Two's complement": ("command", lambda x: np.round(100 * x) % 2**16, "read as unsigned"),
    "Absolute value": ("command", abs, "never negative"),
    "Command 1 s late": ("command", lambda x: np.roll(x, 100), "same clock"),
    "mN·m": ("command", lambda x: 1000 * x, "Poor fit.*mN·m"),
    "Velocity in turns": ("velocity", lambda x: x / math.tau, "Good fit.*turns/s"),
    "Filtered velocity": ("velocity", lambda x: lfilter([0.2], [1, -0.8], x), "Good fit.*filtered"),
    "Sign bit": (
        "position",
        lambda x: np.round(x / ENCODER_COUNT) % 2**15 * ENCODER_COUNT,
        "sign bit",
    ),
}
"""The corrupted column, the corruption, and a pattern for the right verdict."""


def get_verdict(columns: Columns, limits: JointRobot) -> str:
    """The refusal, or the headline with the gravity term and the findings."""
    with TemporaryDirectory() as directory:
        try:
            result = identify_recording(
                write_csv(Path(directory, "log.csv"), columns), SignalOptions(), "j", limits
            )
        except InputError as refusal:
            return f"Refused: {refusal}"
    mark = "" if result.robot.is_load_known else " (unidentified)"
    gravity = f"gravity={result.values.get('gravity', 0):g}{mark};"
    return " ".join([result.headline, gravity, *result.findings])


def generate_healthy_logs(first_seed: int) -> Iterator[tuple[str, Columns, JointRobot]]:
    for index, seed in enumerate(range(first_seed, first_seed + 30)):
        joint = draw_joint(seed)
        log = record_log(joint, "rich" if index // 4 % 2 else "gentle")
        yield "Flexibility, backlash, stiction or lag", log, joint.limits
    for seed in range(first_seed, first_seed + 16):
        robot = sample_joint(seed)
        yield "Rigid joints of each kind", record_moves(find_loop(robot=robot), DURATION_S), robot
    slide = {"name": "x", "unit": "m", "range": [0, 0.3], "max_command": 350, "max_velocity": 1}
    for seed in range(first_seed, first_seed + 2):
        yield (
            "Stiff closed loop",
            simulate_slide_log(12, seed),
            JointRobot.parse({"joint": slide}, "slide"),
        )


def generate_faulty_logs(first_seed: int) -> Iterator[tuple[str, Columns, str]]:
    for seed in range(first_seed + 1000, first_seed + 1000 + FAULT_SEED_COUNT):
        columns = make_joint_log(seed, DEFECTS[seed % len(DEFECTS)], DURATION_S)[0]
        for kind, (role, corrupt, pattern) in CORRUPTIONS.items():
            yield kind, columns | {f"j0_{role}": corrupt(columns[f"j0_{role}"])}, pattern
        small_swing = make_joint_log(seed, duration_s=DURATION_S, amplitude=0.2)[0]
        yield "Swing of ±0.2 rad", small_swing, "Good fit.*unidentified"
        yield "Position commands", make_servo_log(seed), "position commands"
        yield "Coupled link", make_arm_log(seed, False, DURATION_S), "coupling to j1_position"
        cycle_s = 4.0 if seed % 3 else None
        vertical = make_arm_log(seed, True, DURATION_S, cycle_s=cycle_s)
        yield "Vertical axis", vertical, "gravity=0[ ;]|Refused.*coupling"


def main(first_seed: int = FIRST_SEED) -> None:
    outcomes: dict[str, list[bool]] = {}

    def record_outcome(kind: str, is_right: bool, verdict: str) -> None:
        outcomes.setdefault(kind, []).append(is_right)
        if not is_right:
            print(f"{kind}, log {len(outcomes[kind])}: {verdict}", flush=True)

    for kind, columns, limits in generate_healthy_logs(first_seed):
        verdict = get_verdict(columns, limits)
        is_diagnosed = re.search("Poor|Refused|is not used|discontinuous", verdict)
        record_outcome(kind, not is_diagnosed, verdict)
    for kind, columns, pattern in generate_faulty_logs(first_seed):
        verdict = get_verdict(columns, JointRobot.parse(LIMITS, "limits"))
        record_outcome(kind, bool(re.search(pattern, verdict)), verdict)
    for kind, results in outcomes.items():
        print(f"{kind}: {sum(results)} of {len(results)} right")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
