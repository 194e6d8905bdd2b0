"""The margin test: the step test with more latency, more loop gain and each plant variant."""

from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.metrics import DWELL_S, STEADY_STATE_WINDOW_S
from ddpg_control.analysis.run import Run
from ddpg_control.control.controller import Controller
from ddpg_control.errors import InputError
from ddpg_control.loops.loop import Loop
from ddpg_control.tuning.search import compute_response_cost

REPEATS = 3
HOLD_FACTOR = 2
"""The margin test holds each step this many times as long as the step test does."""
MAX_UNSETTLED_FRACTION = 0.03
"""A controller is refused if it does not settle in a larger fraction of the trials.

It is not 0, because the trials perturb the worst plants that the robot file allows."""
CHATTER_FACTOR = 10.0
"""It is also refused if one trial's jitter exceeds its tolerance by this factor."""
UNSTABLE_COST = 1e6


class UnstableControllerError(InputError):
    """No gains were found that are stable on every plant that the robot file allows."""


class Margins(NamedTuple):
    """Each text follows the controller's name in a sentence."""

    faults: tuple[str, ...] = ()
    """The tolerances that it breaks."""
    instability: str = ""
    """Why it must not be written. Empty if it is stable."""
    cost: float = 0.0
    """The search's cost of the trials with unscaled tolerances, or `UNSTABLE_COST`."""
    chatters: bool = False
    unsettled_count: int = 0
    """The trials that are outside their band at any time after their deadline."""


def measure_margins(loop: Loop, controller: Controller, seed: int = 0) -> Margins:
    """Run `controller` on the loop's margin trials. A loop with none gives no faults.

    A trial with unscaled tolerances must settle within the step test's own hold, and stay settled
    for the rest of the longer one. Any other trial must be settled at the end.
    """
    trials = [
        trial._replace(hold_s=HOLD_FACTOR * trial.hold_s)
        for repeat in range(REPEATS)
        for trial in loop.list_margin_trials(seed + (repeat << 48))
    ]
    if not trials:
        return Margins()
    responses, tolerances = loop.simulate_responses(controller, trials), loop.axis.tolerances
    scales = np.array([trial.condition.tolerance_scale for trial in trials])
    tail = slice(-round(STEADY_STATE_WINDOW_S / 2 / loop.period), None)
    deadline = round((trials[0].hold_s / HOLD_FACTOR - DWELL_S) / loop.period)
    windows = (slice(deadline, None) if scale == 1 else tail for scale in scales)
    errors = np.array([abs(x.error[w]).max() for x, w in zip(responses, windows, strict=True)])
    bands = scales * tolerances.compute_band(np.array([trial.step for trial in trials]))
    unsettled_count = int(np.sum(~(errors <= bands)))
    jitter = max(float(each.command[tail].std()) for each in responses)

    instability, chatters = "", jitter > CHATTER_FACTOR * tolerances.jitter
    if chatters:
        instability = f"chatters by ±{jitter:.3g}{loop.axis.command_symbol} in the margin test"
    elif unsettled_count > MAX_UNSETTLED_FRACTION * len(trials):
        instability = f"does not settle in {unsettled_count} of {len(trials)} margin trials"
    if instability:
        return Margins((instability,), instability, UNSTABLE_COST, chatters, unsettled_count)
    strict = [each for each, scale in zip(responses, scales, strict=True) if scale == 1]
    faults = [f"{x} in the margin test" for x in Run("", strict, repeats=REPEATS).summary.faults]
    return Margins(
        tuple(faults), "", compute_response_cost(strict), unsettled_count=unsettled_count
    )


def describe_refusal(label: str, instability: str) -> str:
    """Return the message for a controller that is not written, with what to do about it."""
    return (
        f"no gains are written for {label}: the best that were found do not settle on every plant "
        f"that the robot file allows; the controller {instability}. Record the joint again with "
        "abrupt changes of the command, as scenario:=excite does, so that fewer plants fit the "
        "recording; or widen tolerances.band in the robot file"
    )


def require_stability(margins: Margins, label: str) -> None:
    """Raise `UnstableControllerError`, naming `label`, if its margin test failed."""
    if margins.instability:
        raise UnstableControllerError(describe_refusal(label, margins.instability))
