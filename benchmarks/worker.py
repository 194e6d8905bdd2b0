"""`python -m benchmarks.worker MODULE.FUNCTION ARGUMENTS`: one measurement, JSON in and out."""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from statistics import median

WINDOW_COUNT = 5


def time_call(function: Callable[[], object], window_s: float) -> float:
    """Seconds per call of `function`: the median over several windows, after warm-up calls."""

    def time_window() -> float:
        start, call_count, batch_size = time.monotonic(), 0, 1
        while time.monotonic() < start + window_s or not call_count:
            for _ in range(batch_size):
                function()
            call_count += batch_size
            batch_size = 1 + call_count // 8  # Amortizes the cost of reading the clock.
        return (time.monotonic() - start) / call_count

    function()
    function()
    return median(time_window() for _ in range(WINDOW_COUNT))


if __name__ == "__main__":
    module, function = sys.argv[1].split(".")
    measure = getattr(import_module(f"benchmarks.{module}"), function)
    print(json.dumps(measure(**json.loads(sys.argv[2]))))
