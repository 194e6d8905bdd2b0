"""Synthetic recordings of an arm under position control."""

import numpy as np
from scipy.signal import lfilter

NAMES = ("shoulder_pan", "elbow", "wrist_1")
PERIOD = 0.02
TIME = PERIOD * np.arange(400)
COMMANDS = [0.1, -0.5, 0.9] + [0.6, 0.4, 0.3] * np.sin(TIME[:, None] * [1.1, 2.3, 3.1])
POSITIONS = COMMANDS[0] + lfilter([0, 0.25], [1, -0.75], COMMANDS - COMMANDS[0], axis=0)


def write_table(path, columns):
    """Write `columns` as CSV. A two-dimensional one becomes a column of lists."""
    rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
    lines = [",".join(f'"{c}"' if isinstance(c, list) else str(c) for c in row) for row in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([",".join(columns), *lines, ""]))
    return path


def name_columns(template, values, names=NAMES):
    """One column for each joint. `template` may use {name} and {index}."""
    return {template.format(name=name, index=i): values[:, i] for i, name in enumerate(names)}


def write_arm_table(path, commands=COMMANDS, positions=POSITIONS, names=NAMES):
    columns = {"time": PERIOD * np.arange(len(commands))}
    columns |= name_columns("{name}_command", commands, names)
    return write_table(path, columns | name_columns("{name}_position", positions, names))
