"""Reads a CSV file as numeric columns with a time in seconds."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.files import read_bytes
from ddpg_control.recordings.clock import MAX_PAUSE_S
from ddpg_control.text import escape_controls

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 2**28
MAX_INVALID_FRACTION = 0.02
"""The maximum fraction of a column's cells that may be dropped as non-numeric."""
TIME_NAME = r"\b(t|\w*time|\w*stamp|secs?|seconds|millis\w*|micros\w*|elapsed)\b"
TIME_UNITS = {r"\b(ms|msec|milli\w*)\b": 1e-3, r"\b(us|µs|usec|micro\w*)\b": 1e-6}
TIME_UNITS |= {r"\b(ns|nsec|nano\w*)\b": 1e-9, r"\b(s|secs?|seconds)\b": 1.0}
DEGREES = r"\b(deg\w*|dps)\b|°"
INTERVAL_NAME = r"^(dt|delta t(ime)?)\b"
"""Matches a column that contains the time since the previous row."""
MAX_TITLE_ROWS, MAX_HEAD_BYTES = 100, 2**20
"""The header must be within this many lines and bytes."""
EPOCH_UNITS = {1e17: 1e-9, 1e14: 1e-6, 1e11: 1e-3, 1e8: 1.0}
"""The unit of a Unix time in seconds, by its minimum magnitude."""
MAX_COLUMNS, MAX_JOINTS = 10_000, 64
SEPARATORS = "\t;|,"
"""The most frequent one in the header is used, and the first in a tie. Without any, a space."""
JSON_START = rb'\s*(\{\s*"|\[\s*[\[{])'
TIME_FRACTIONS = {r"(nanosec\w*|nsecs?)$": 1e-9, r"(microsec\w*|usecs?)$": 1e-6}
"""The unit of a column that contains the fraction of a stamp whose whole seconds are in another."""
JOINT_COLUMN = r"(joint )?name|joint"
"""In a table with one row per joint and time, the column that names the joint."""
LIST_CELL = r"\s*(array\(|tensor\(|\[|\([^)]*, )"
"""The start of a cell that contains a list, as Python or NumPy prints it. `(7)` is not one."""
LIST_SYNTAX = r"[\[\](),;'\"]|array(\('\w')?|dtype=\w+|np\.float\d+|tensor"
NAME_LIST_COLUMN = r"(joint )?names?"
MAX_INFERRED_PERIOD_S = 0.4
"""With `infer_time_unit`, the unit is the largest that gives a shorter period than this."""


def normalize_name(name: str) -> str:
    """A column's name in lower case with spaces between its words: `cmdYaw_rate`, cmd yaw rate."""
    return " ".join(re.findall(r"[^\W_]+|°", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _strip_comments(data: bytes) -> bytes:
    """Remove Excel's "sep=" line and all comments, except NumPy's header above the data."""
    if preamble := re.match(rb'(\xef\xbb\xbf)?"?sep=.*|\xef\xbb\xbf', data):
        data = data[preamble.end() :]
    if data.startswith(b"#") or b"\n#" in data:
        data = re.sub(rb"\n#(.*(?=\n(?![-+.\d]))| *)", b"\n", b"\n" + data)
    return data.lstrip()


def _detect_separator(header: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "", header)
    separator = max(SEPARATORS, key=unquoted.count)
    return separator if separator in unquoted else " "


def _count_title_rows(lines: list[str], time: str | None) -> int:
    """The number of lines before the header, as written by an oscilloscope or a logger.

    The header names a time column and has as many cells as the data. Among such lines, it has the
    most non-numeric cells.
    """
    pattern = rf"\b{re.escape(normalize_name(time))}\b" if time else f"{TIME_NAME}|{INTERVAL_NAME}"
    data_line = next((line for line in reversed(lines) if re.match(r"\W*\d", line)), "")

    def count_named_cells(line: str) -> int:
        if not re.search(pattern, normalize_name(line)):
            return 0
        with suppress(csv.Error):
            line_pair = line.strip(), data_line.strip()
            names, cells = csv.reader(
                line_pair, delimiter=_detect_separator(line), skipinitialspace=True
            )
            if len(cells) > 1 and abs(len(names) - len(cells)) <= 1:
                return sum(bool(re.match(r"\W*[^\W\d]", name)) for name in names)
        return 0

    return int(np.argmax([count_named_cells(line) for line in lines]))


def _parse_table(data: bytes, source: str, time: str | None) -> "pd.DataFrame":
    import pandas as pd

    if b"\0" in data[:1024].rstrip(b"\0"):
        raise InputError(
            f"{source}: is not a rosbag, and not UTF-8 text. Export a binary table, such as "
            "Parquet or Excel, as CSV; save UTF-16 text as UTF-8"
        )
    data = _strip_comments(data)
    if re.match(JSON_START, data[:1024]):
        raise InputError(f"{source}: is JSON; export it as CSV, with one column for each signal")
    head = data[:MAX_HEAD_BYTES].splitlines(keepends=True)[:MAX_TITLE_ROWS] or [b""]
    lines = [line.decode(errors="replace").rstrip("\r\n") for line in head]
    title_count = _count_title_rows(lines, time)
    header, stream = lines[title_count], io.BytesIO(data)
    stream.seek(sum(map(len, head[:title_count])))
    separator = _detect_separator(header)
    cell_count = len(header.split() if separator == " " else header.split(separator))
    if cell_count > MAX_COLUMNS or len(head[title_count]) == MAX_HEAD_BYTES:
        raise InputError(
            f"{source}: its header exceeds the limit of {MAX_COLUMNS} columns or {MAX_HEAD_BYTES} "
            "bytes; export only the signals to read, with one row for each time"
        )
    try:
        if cell_count < 2:
            raise ValueError("it has under two columns")
        with warnings.catch_warnings(action="ignore"):  # Extra cells, and mixed column types.
            return pd.read_csv(
                stream,
                sep=separator,
                skipinitialspace=True,
                index_col=False,
                encoding_errors="replace",
            )
    except ValueError as error:
        raise InputError(
            escape_controls(f"{source}: not a table with column names above its numbers. ")
            + escape_controls(f"It begins with {header[:60]!r}: {str(error).strip()}")
        ) from error


def _find_period(time: np.ndarray) -> float:
    steps = np.diff(time[np.isfinite(time)])
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


class CsvFile:
    """A header names the columns. Empty cells are NaN, as in a table of several topics.

    A column of lists is split into one column per entry, such as `position[elbow]`.

    Args:
        infer_time_unit: Whether times without a unit may be in ms, µs or ns.
        entry_names: The names of the entries of lists, unless a column of lists has them.

    Raises:
        InputError: if the file is not such a table, or has no usable time column.
    """

    def __init__(
        self,
        path: Path,
        time: str | None = None,
        *,
        infer_time_unit: bool = False,
        entry_names: Sequence[str] = (),
    ) -> None:
        self.source, self.findings = escape_controls(str(path)), list[str]()
        table = _parse_table(read_bytes(path, MAX_FILE_BYTES), self.source, time)
        self._cells = {escape_controls(str(name).strip()): cells for name, cells in table.items()}
        self.row_count = len(table)
        self.time_name = self.find_column(time) if time else self._find_time_column()
        fraction_name, fraction_unit = self._find_time_fraction()
        self.origin_s, self.restart_times = 0.0, np.zeros(0)
        """The time of the first row on the file's own clock, and the `time` after each jump."""
        self.time = self._read_times(fraction_name, fraction_unit, infer_time_unit)
        """Each row's time since the first row, s; NaN if a row has none."""
        if missing_count := (table.notna().any(axis=1) & self._cells[self.time_name].isna()).sum():
            self.findings.append(
                f"{missing_count} row(s) have no time in {self.time_name}; left out."
            )
        time_names = self.time_name, fraction_name
        self._split_lists(entry_names)
        self._split_by_joint([name for name in self._cells if name not in time_names])
        self.names = [
            name
            for name, cells in self._cells.items()
            if name not in time_names and cells.notna().any()
        ]

    @property
    def listing(self) -> str:
        return f"Its columns are: {', '.join(list(self._cells)[:100])}"

    def find_column(self, name: str) -> str:
        """The column that matches `name`, ignoring case and separators, or else `InputError`."""
        if name in self._cells:
            return name
        matches = [
            column for column in self._cells if normalize_name(column) == normalize_name(name)
        ]
        if len(matches) != 1:
            message = str(create_unknown_name_error("column", name, self._cells))[:2000]
            raise InputError(escape_controls(f"{self.source}: {message}"))
        return matches[0]

    def read_column(self, name: str) -> np.ndarray:
        """A column, with NaN for empty cells and, with a finding, for a few non-numeric ones."""
        import pandas as pd

        cells = self._cells[name]
        if not pd.api.types.is_numeric_dtype(cells):
            cells = cells.astype("string").str.strip().replace("", None).str.replace("−", "-")
            commas = cells[cells.str.contains(",", na=False)]
            if not commas.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+").all():  # Not thousands.
                cells = cells.str.replace(",", ".")
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        if len(invalid := np.flatnonzero(cells.notna().to_numpy() & ~np.isfinite(values))):
            example = escape_controls(
                f"{str(self._cells[name].iloc[invalid[0]])[:40]!r} in row {invalid[0] + 1}"
            )
            problem = f"{len(invalid)} cell(s) of column {name} are not plain numbers"
            problem += f", such as {example}"
            if len(invalid) > max(MAX_INVALID_FRACTION * cells.count(), 1):
                raise InputError(f"{self.source}: {problem}; write them as -1234.5")
            self.findings.append(f"{problem}; left out.")
        return np.where(np.isfinite(values), values, np.nan)

    def is_text(self, name: str) -> bool:
        """Whether most of a column's cells are words, as in a column of states."""
        cells = self._cells[name].dropna()
        sample = cells.iloc[:: len(cells) // 100 + 1].astype(str)
        return bool(sample.str.match(r"\s*[^\W\d]").mean() > 0.5)

    def _find_time_column(self) -> str:
        intervals = [name for name in self._cells if re.search(INTERVAL_NAME, normalize_name(name))]
        times = [name for name in self._cells if re.search(TIME_NAME, normalize_name(name))]
        times.sort(
            key=lambda name: any(
                re.search(rf" {each}", normalize_name(name)) for each in TIME_FRACTIONS
            )
        )
        if candidates := [name for name in times if name not in intervals] + intervals:
            return candidates[0]
        raise InputError(
            f"{self.source}: no column is named like a time. A line above the numbers must name "
            f"the columns; choose one with --time. {self.listing}"
        )

    def _find_time_fraction(self) -> tuple[str, float]:
        """The name and unit of the `stamp.nanosec` column that belongs to `stamp.sec`, if any."""
        prefix = re.escape(re.sub(r"\s*(secs?|seconds)$", "", normalize_name(self.time_name)))
        for pattern, unit in TIME_FRACTIONS.items():
            for name in self._cells:
                if name != self.time_name and re.fullmatch(
                    rf"{prefix} ?{pattern}", normalize_name(name)
                ):
                    return name, unit
        return "", 0.0

    def _split_lists(self, entry_names: Sequence[str]) -> None:
        lists = {}
        for name, cells in self._cells.items():
            first = cells.first_valid_index()
            if first is not None and re.match(LIST_CELL, str(cells[first])):
                texts = cells.astype("string").str.replace(LIST_SYNTAX, " ", regex=True)
                entries = texts.str.split(n=MAX_JOINTS, expand=True)
                with suppress(TypeError, ValueError):  # Otherwise `read_column` names the cell.
                    entries = entries.astype(float)
                if entries.shape[1] <= MAX_JOINTS:
                    lists[name] = entries
        name_columns = [
            name for name in lists if re.fullmatch(NAME_LIST_COLUMN, normalize_name(name))
        ]
        self._cells = {name: cells for name, cells in self._cells.items() if name not in lists}
        labels = lists.pop(name_columns[0]) if name_columns else None
        for name, entries in lists.items():
            if labels is not None and labels.shape[1] == entries.shape[1]:
                # The order of the joints may differ between rows.
                columns = {
                    joint: entries.where(labels.isin([joint])).bfill(axis=1)[0]
                    for joint in labels.stack().dropna().unique()[:MAX_JOINTS]
                }
            else:
                keys = entry_names if len(entry_names) == entries.shape[1] else entries.columns
                columns = {key: entries[index] for index, key in enumerate(keys)}
            self._cells |= {
                escape_controls(f"{name}[{key}]"): each for key, each in columns.items()
            }

    def _split_by_joint(self, names: list[str]) -> None:
        """If the rows belong to several joints, replace `position` with `position[elbow]`, etc."""
        key = next((name for name in names if re.fullmatch(JOINT_COLUMN, normalize_name(name))), "")
        if not key:
            return
        labels = self._cells[key]
        joints = labels.dropna().unique()
        is_interleaved = (labels != labels.shift()).mean() > 0.5
        if is_interleaved and 1 < len(joints) <= min(len(labels) / 2, MAX_JOINTS):
            columns = {name: self._cells.pop(name) for name in names}
            for joint in joints:
                self._cells |= {
                    escape_controls(f"{name}[{joint}]"): cells.where(labels == joint)
                    for name, cells in columns.items()
                    if name != key
                }

    def _read_times(self, fraction_name: str, fraction_unit: float, infer_unit: bool) -> np.ndarray:
        import pandas as pd

        name, cells = self.time_name, self._cells[self.time_name].dropna()
        if len(cells) < 2:
            raise InputError(f"{self.source}: has under two rows of data")
        if ":" in str(cells.iloc[len(cells) // 2]):
            with warnings.catch_warnings(action="ignore"):  # Only differences are used.
                dates = pd.to_datetime(self._cells[name], errors="coerce", utc=True, format="mixed")
            time = (dates - dates.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)
            self.origin_s = dates.min().timestamp() if dates.notna().any() else 0.0
            unit: float | None = 1.0
        else:
            time = self.read_column(name)
            if fraction_name and not np.nansum(time % 1):
                time = time + fraction_unit * self.read_column(fraction_name)
            if re.search(INTERVAL_NAME, normalize_name(name)):
                time = np.where(np.isnan(time), np.nan, np.nancumsum(time))
            units_by_name = (
                unit for word, unit in TIME_UNITS.items() if re.search(word, normalize_name(name))
            )
            max_time = np.sort(np.nan_to_num(time))[-2]  # One corrupt value must not set the unit.
            units_by_magnitude = (unit for size, unit in EPOCH_UNITS.items() if max_time >= size)
            # A counter of µs or ns since the start can be as large as a Unix time.
            epoch_unit = next(units_by_magnitude, None)
            if infer_unit and epoch_unit and _find_period(time) * epoch_unit > 60:
                epoch_unit = None
            unit = next(units_by_name, epoch_unit)
        is_finite = np.isfinite(time)
        steps = np.diff(time[is_finite])
        if not (steps > 0).any():
            raise InputError(
                f"{self.source}: column {name} is not an increasing time; choose --time"
            )
        period = _find_period(time)
        if unit is None and period > 1 and infer_unit:  # An interval of 1 may be a row index.
            units = {"ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
            if symbol := next((s for s in units if period * units[s] < MAX_INFERRED_PERIOD_S), ""):
                unit = units[symbol]
                self.findings.append(f"Times in {name} are {period:g} apart; read as {symbol}.")
        if unit is None and period >= 1:
            raise InputError(
                f"{self.source}: the times in column {name} are {period:g} apart, so their unit "
                "is not clear; rename it time_s, time_ms, time_us or time_ns"
            )
        is_restart = np.zeros(len(steps), bool)
        for direction, is_jump in (
            ("back", steps * (unit or 1) < -1),
            ("forward by over a day", steps * (unit or 1) > MAX_PAUSE_S),
        ):
            if is_jump.any():
                self.findings.append(
                    f"Time jumps {direction} {is_jump.sum()} time(s); the parts were concatenated."
                )
                time[is_finite] += np.append(0, np.cumsum(is_jump * (period - steps)))
                is_restart |= is_jump
        self.origin_s += float(np.nanmin(time)) * (unit or 1)
        time = (time - np.nanmin(time)) * (unit or 1)
        self.restart_times = time[is_finite][1:][is_restart]
        return time
