"""Counts false stops in healthy motion, on joints with flexibility, backlash, stiction or lag.

The guard gets the rigid model or, on every third joint, no model. Run it from the repository root.
"""

import math
from itertools import count, islice

import typer

from benchmarks.joint_plants import TruePlant, draw_joint
from campaigns.joint_bench import JointBench, create_file
from ddpg_control.control.joint.gains import JointPidGains


def design_gains(joint, setup):
    """A PID that is stable on the true plant, since an unstable one must be stopped."""
    plant = joint.parameters
    total_delay_s = plant.delay_s + plant.drive_lag_s + setup.period / 2
    inertia = plant.motor_inertia if plant.stiffness else plant.inertia
    kd = min(25 * plant.inertia, 0.4 * inertia / total_delay_s)
    if plant.link_encoder:
        kd = min(kd, plant.damping + plant.viscous / 2)
    damping = kd + plant.viscous
    bandwidth = min(damping / plant.inertia / 2, 0.15 / total_delay_s)
    common = {"i_limit": setup.max_command, "kf": plant.viscous, "friction_ff": 0.5}
    if setup.controls_velocity:
        return JointPidGains(kp=kd, ki=damping * bandwidth / 4, **common)
    kp = damping * bandwidth
    return JointPidGains(kp=kp, ki=kp * bandwidth / 3 * bool(plant.coulomb), kd=kd, **common)


def is_controllable(seed):
    """`design_gains` finds no usable PID for an encoder behind flexibility or backlash."""
    return not draw_joint(seed).parameters.link_encoder


def run_manoeuvre(bench):
    """One random manoeuvre: a step, a sine, a wait in the hold, or a short loss of messages."""
    random, (low, high), period = bench.random, bench.workspace, bench.setup.period
    size, choice = (high - low) * 10 ** random.uniform(-3, 0), random.random()
    start = min(max(bench.value, low), high)
    direction = 1 if random.uniform(low, high) > start else -1
    target = min(max(start + direction * size, low), high)
    if choice < 0.65:
        bench.setpoint = target
        bench.run(random.choice((0.3, 1, 3, 8)))
    elif choice < 0.8:
        cycle_s = random.uniform(1.5, 6)
        for index in range(round(2 * cycle_s / period)):
            fraction = math.sin(math.pi * index * period / cycle_s) ** 2
            bench.setpoint = start + (target - start) * fraction
            bench.run(period)
    elif choice < 0.93:
        bench.setpoint = math.nan
        bench.run(random.choice((0.5, 4)))
    else:
        sensor = bench.sensor
        bench.inject("silent").run(random.uniform(0.02, 0.2)).sensor = sensor
        bench.run(0.5)


def create_bench(seed):
    joint = draw_joint(seed)
    robot = joint.rigid_robot
    file = create_file(robot, has_model=seed % 3 > 0)
    bench = JointBench(robot, file, "pid", seed, load=math.sin(seed), plant=TruePlant(joint))
    bench.controller.gains = design_gains(joint, bench.setup)
    return joint, bench.run(0.5)


def main(joints: int = 10, first: int = 9000, minutes: float = 60):
    """Print each joint's stops, and exit with 1 if there are any."""
    total = 0
    for seed in islice(filter(is_controllable, count(first)), joints):
        joint, bench = create_bench(seed)
        stops = []
        while (time := bench.period_count * bench.setup.period) < 60 * minutes:
            bench.log.clear()
            run_manoeuvre(bench)
            if bench.is_latched:
                stops.append(f"{time:.0f} s: {bench.guard.status.reason[:60]}")
                bench.run(1).guard.release()
                bench.guard.needs_setpoint = False
        model = "a model" if seed % 3 else "no model"
        print(
            f"{seed} {joint.rigid_robot.name}, {'+'.join(joint.defects)}, {model}: "
            f"{len(stops)} stops, "
            f"{bench.probe_count / minutes:.1f} probes a minute, overrun {bench.max_overrun:.2f}",
            *stops[:3], sep="\n    ", flush=True,
        )  # fmt: skip
        total += len(stops)
    raise typer.Exit(bool(total))


if __name__ == "__main__":
    typer.run(main)
