"""Closed-loop logs of MuJoCo joints whose structure differs from the model that `identify` fits."""

import math

import mujoco
import numpy as np

PERIOD_S = 0.01
MAX_EFFORT = 9.0
LIMITS = {"joint": {"name": "j0", "max_command": 9, "max_velocity": 10, "range": [-1.6, 1.6]}}
DEFECTS = ("rigid", "flexible", "backlash", "stiction", "lag")


def _build_model(bodies):
    option = '<compiler angle="radian"/><option timestep="0.001" integrator="implicitfast"/>'
    default = '<default><geom contype="0" conaffinity="0"/></default>'
    return mujoco.MjModel.from_xml_string(
        f"<mujoco>{option}{default}<worldbody>{bodies}</worldbody></mujoco>"
    )


def _make_link(length, mass):
    return (
        f'<geom type="capsule" fromto="0 0 0 0 0 {-length}" size=".01" mass="{mass / 3}"/>'
        f'<geom type="sphere" pos="0 0 {-length}" size=".03" mass="{2 * mass / 3}"/>'
    )


def make_references(rng, duration_s, amplitude, is_smooth):
    """A sum of sines if `is_smooth`, and otherwise steps, within ±`amplitude`."""
    time = np.arange(0, duration_s, PERIOD_S)
    if not is_smooth:
        hold_s = rng.uniform(0.8, 1.8)
        targets = rng.uniform(-amplitude, amplitude, int(duration_s / hold_s) + 1)
        return targets[(time / hold_s).astype(int)]
    frequencies = rng.uniform(0.4, 1.0) * np.array([1, 2.3, 4.9]) * rng.uniform(0.8, 1.2, 3)
    phases = np.outer(time, frequencies) + rng.uniform(0, math.tau, 3)
    return amplitude * np.minimum(time, 1) * (np.sin(phases) @ [0.55, 0.3, 0.15])


def simulate_pd(model, references, kp, kd, rng, lag_s=0.0, stiction_ratio=1.0, pushes=0.0):
    """Time, and (row, joint) positions, velocities and efforts of the first joints under a PD.

    `references` has a column per driven joint. Efforts act one period late, through a first-order
    `lag_s`. Friction of joint 0 rises by `stiction_ratio` at rest, and `pushes` act on it unlogged.
    """
    data, (row_count, count) = mujoco.MjData(model), references.shape
    data.qpos[:count] = references[0]
    positions, velocities, efforts = np.zeros((3, row_count, count))
    noise = rng.normal(size=(2, row_count, count)) * np.array([1e-4, 5e-3])[:, None, None]
    friction, applied = model.dof_frictionloss[0], np.zeros(count)
    smoothing = -math.expm1(-PERIOD_S / lag_s) if lag_s else 1.0
    pushes = np.broadcast_to(pushes, row_count)
    for k in range(row_count):
        positions[k] = data.qpos[:count] + noise[0, k]
        velocities[k] = data.qvel[:count] + noise[1, k]
        effort = kp * (references[k] - positions[k]) - kd * velocities[k]
        efforts[k] = effort.clip(-MAX_EFFORT, MAX_EFFORT)
        applied += smoothing * (efforts[max(k - 1, 0)] - applied)
        data.qfrc_applied[:count] = applied
        data.qfrc_applied[0] += pushes[k]
        stribeck = math.exp(-((data.qvel[0] / 0.1) ** 2))
        model.dof_frictionloss[0] = friction * (1 + (stiction_ratio - 1) * stribeck)
        mujoco.mj_step(model, data, 10)
    return PERIOD_S * np.arange(row_count), positions, velocities, efforts


def _to_columns(time, positions, velocities, efforts):
    columns = {"time": time, "j0_velocity": velocities[:, 0], "j0_command": efforts[:, 0]}
    return columns | {f"j{index}_position": each for index, each in enumerate(positions.T)}


def make_joint_log(
    seed, defect="rigid", duration_s=20.0, amplitude=1.2, center=0.0, has_gravity=True, push=0.0
):
    """CSV columns of one random joint with one of `DEFECTS`, and its true inertia and gravity.

    Odd seeds follow sines, and even seeds steps. `push` is the amplitude of an unlogged effort.
    """
    rng = np.random.default_rng([seed, 21])
    length, mass = rng.uniform(0.25, 0.5), rng.uniform(0.4, 1.1)
    armature, load_inertia = rng.uniform(0.03, 0.12), mass * length**2 * 7 / 9
    stiffness = load_inertia * (math.tau * rng.uniform(2, 10)) ** 2
    play = rng.uniform(0.004, 0.025)
    passive_joint = {
        "flexible": f'<joint axis="0 1 0" stiffness="{stiffness}" damping="0.05"/>',
        "backlash": f'<joint axis="0 1 0" range="{-play} {play}" solreflimit="0.004 1" '
        'damping="0.02"/>',
    }.get(defect, "")
    model = _build_model(
        f'<body><joint axis="0 1 0" armature="{armature}" damping="{rng.uniform(0.05, 0.6)}" '
        f'frictionloss="{rng.uniform(0.1, 0.7)}" solreffriction="0.004 1"/>'
        f'<geom size=".02" mass=".1"/><body>{passive_joint}{_make_link(length, mass)}</body></body>'
    )
    model.opt.gravity[2] *= has_gravity
    references = center + make_references(rng, duration_s, amplitude, seed % 2)
    log = simulate_pd(
        model,
        references[:, None],
        rng.uniform(10, 25),
        rng.uniform(1.0, 1.6),
        rng,
        lag_s=rng.uniform(0.01, 0.04) * (defect == "lag"),
        stiction_ratio=rng.uniform(1.3, 2.0) if defect == "stiction" else 1.0,
        pushes=make_references(rng, duration_s, push, True),
    )
    gravity = 9.81 * mass * length * 5 / 6 * has_gravity
    return _to_columns(*log), {"inertia": armature + load_inertia, "gravity": gravity}


def make_arm_log(seed, is_vertical, duration_s=20.0, distal_amplitude=1.3, cycle_s=None):
    """CSV columns of the first joint of an arm whose other joints move too.

    If `is_vertical`, it is the yaw axis below a shoulder and an elbow. Otherwise it is the
    shoulder of a planar arm of two links. With `cycle_s`, the arm repeats a cycle of four poses.
    """
    rng = np.random.default_rng([seed, 22])
    length, mass = rng.uniform(0.25, 0.4), rng.uniform(0.4, 0.9)
    drive = f'armature="{rng.uniform(0.02, 0.06)}" damping=".2" frictionloss=".2"'
    link = f'<joint axis="0 1 0" {drive}/>{_make_link(length, mass)}'
    bodies = f'<body>{link}<body pos="0 0 {-length}">{link}</body></body>'
    if is_vertical:
        bodies = f'<body><joint axis="0 0 1" {drive}/><geom size=".05" mass="1"/>{bodies}</body>'
    amplitudes = [1.2, distal_amplitude, distal_amplitude][: 2 + is_vertical]
    references = [make_references(rng, duration_s, each, seed % 2) for each in amplitudes]
    if cycle_s:
        pose_indices = (4 * PERIOD_S / cycle_s * np.arange(len(references[0]))).astype(int) % 4
        window = np.hanning(round(0.2 * cycle_s / PERIOD_S))
        poses = [rng.uniform(-each, each, 4)[pose_indices] for each in amplitudes]
        references = [np.convolve(each, window / window.sum(), "same") for each in poses]
    references[1] += is_vertical * rng.uniform(0.5, 1.5)
    return _to_columns(*simulate_pd(_build_model(bodies), np.array(references).T, 20, 1.5, rng))


def make_servo_log(seed, duration_s=15.0, amplitude=1.2):
    """CSV columns of a position servo, whose command is its setpoint. It may be underdamped."""
    rng = np.random.default_rng([seed, 23])
    link = _make_link(rng.uniform(0.1, 0.3), 0.4)
    model = _build_model(
        f'<body><joint axis="0 1 0" armature=".03" frictionloss=".1"/>{link}</body>'
    )
    references = make_references(rng, duration_s, amplitude, seed % 2)
    kp, kd = rng.uniform(25, 60), rng.uniform(1.2, 2.5)
    columns = _to_columns(*simulate_pd(model, references[:, None], kp, kd, rng))
    return columns | {"j0_command": references}
