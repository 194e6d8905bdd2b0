"""Selects the best controller, and states the result and a recommendation."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ddpg_control.analysis.pairing import MIN_PAIR_COUNT, Difference
from ddpg_control.analysis.run import CONTROLLERS, POLICY, Run
from ddpg_control.analysis.tracking import Tracking

TRACKING_TIE_FRACTION = 0.1
"""Tracking errors, and path speeds, differ significantly above this relative difference."""


class Verdict(NamedTuple):
    sentence: str
    recommendation: str = ""
    winner: Run | None = None
    """None for a tie, or if no run meets the tolerances."""
    recommended: Run | None = None
    """The winner or, in a tie, the simplest run that meets the tolerances."""
    notes: Sequence[str] = ()
    """Each violated tolerance, and each excluded run."""

    @property
    def text(self) -> str:
        return f"{self.sentence} {self.recommendation}".strip()

    @property
    def lines(self) -> list[str]:
        """The recommendation first if a run is recommended; otherwise the result first."""
        lines = list(filter(None, [self.sentence, self.recommendation]))
        return lines[::-1] if self.recommended else lines


def _select_fastest(runs: Sequence[Run]) -> Run:
    best, *others = runs
    for other in others:
        best = Difference.from_runs(best, other).faster
    return best


def _select_best(runs: Sequence[Run]) -> Run:
    """Return the fastest run, preferring those that meet the tolerances, then those that settle."""
    ranks = [
        (bool(summary.takeovers), bool(summary.unsettled), bool(summary.faults))
        for summary in (run.summary for run in runs)
    ]
    best = min(ranks)
    return _select_fastest([run for run, rank in zip(runs, ranks, strict=True) if rank == best])


def compute_differences(runs: Sequence[Run]) -> list[Difference]:
    """Compare the best run with each other run, then the best policy with the rest."""
    runs = [run for run in runs if run.steps]
    if len(runs) < 2:
        return []
    best = _select_best(runs)
    rest = [run for run in runs if run is not best]
    comparisons = [Difference.from_runs(best, run) for run in rest]
    policies = [run for run in rest if run.controller == POLICY]
    if policies and best.controller != POLICY:
        policy = _select_best(policies)
        comparisons += [Difference.from_runs(policy, run) for run in rest if run is not policy]
    return comparisons


def _join_names(runs: Iterable[Run]) -> str:
    *rest, last = (run.phrase for run in runs)
    if len(rest) > 3:
        rest, last = rest[:3], f"{len(rest) - 2} others"
    return f"{', '.join(rest)} and {last}" if rest else last


def _select_simplest(runs: Sequence[Run]) -> Run:
    order = list(CONTROLLERS)
    return min(runs, key=lambda run: order.index(run.controller) if run.controller in order else 0)


def _judge_single(run: Run) -> Verdict:
    summary = run.summary
    if summary.unsettled == summary.steps:
        return Verdict(f"{run.subject} has not settled on any step.")
    if summary.unsettled:
        return Verdict(
            f"{run.subject} does not settle in {summary.unsettled} of {summary.steps} steps."
        )
    return Verdict(
        f"{run.subject} settles in {summary.settling_s:.2f} s on average over {summary.steps} "
        f"step{'s' * (summary.steps != 1)}, and "
        f"{'does not meet' if summary.faults else 'meets'} every tolerance."
    )


def _reject_all(best: Run) -> Verdict:
    """Report that no run meets the tolerances. `best` is the highest-ranked one."""
    if best.summary.unsettled:
        return Verdict(
            f"No controller settles every step: even {best.phrase} misses "
            f"{best.summary.unsettled} of {best.summary.steps}.",
            "Check that the robot can reach its limits and that steps are held long enough, or "
            "widen the settling band.",
        )
    return Verdict(
        f"No controller meets the tolerances. The best is {best.phrase}, which "
        f"{best.summary.faults[0]}.",
        "Tune again, or widen the tolerances if this is good enough for your robot.",
    )


def _judge_steps(runs: Sequence[Run]) -> Verdict:
    """The best run wins if every other one is significantly slower or clearly out of tolerance.

    Any other result is a tie, so that different noise cannot change the winner.
    """
    best = _select_best(runs)
    if best.summary.faults:
        return _reject_all(best)
    deltas = {run: Difference.from_runs(best, run) for run in runs if run is not best}
    deltas = {run: delta for run, delta in deltas.items() if delta.pair_count >= MIN_PAIR_COUNT}
    if not deltas:
        return Verdict(
            "No verdict: the runs have too few steps of the same size.",
            "Record the same steps with each.",
        )
    slower_runs = [
        run for run, delta in deltas.items() if delta.is_significant and delta.faster is best
    ]
    contenders = [run for run in deltas if run not in slower_runs]
    if tied := [run for run in contenders if not run.summary.faults]:
        choice = _select_simplest([best, *tied])
        others = [run for run in (best, *tied) if run.controller not in ("", choice.controller)]
        is_simpler = choice.controller and others
        simpler = f": it is as fast as {_join_names(others)}, and simpler" if is_simpler else ""
        return Verdict(
            f"Too close to call: {_join_names([best, *tied])} settle equally fast, in about "
            f"{best.summary.settling_s:.2f} s, and meet every tolerance.",
            f"Run {choice.phrase}{simpler}.",
            recommended=choice,
        )
    if marginal := [run for run in contenders if not run.summary.is_clearly_out_of_tolerance]:
        return Verdict(
            f"Too close to call: {best.phrase} meets every tolerance, and "
            f"{_join_names(marginal)} would be at least as fast but for narrowly missing one.",
            f"Run {best.phrase}.",
            recommended=best,
        )
    if contenders:
        reason = f"it is the fastest that meets every tolerance, unlike {_join_names(contenders)}"
    else:
        second = min(slower_runs, key=lambda run: deltas[run].saved_s)
        reason = (
            f"it settles in {deltas[second].faster_s:.2f} s on average, "
            f"{deltas[second].saved_fraction:.0%} sooner than {second.phrase}, "
            "and meets every tolerance"
        )
    return Verdict(f"{best.subject} wins: {reason}.", f"Run {best.phrase}.", best, best)


def _judge_tracking(tracked: Sequence[tuple[Run, Tracking]]) -> Verdict:
    """The smallest RMS error wins, provided that the paths have equal speeds."""
    (best, best_tracking), *rest = sorted(tracked, key=lambda pair: pair[1].rms_error)
    if not rest:
        return Verdict(f"{best.subject} {best_tracking.text}.")
    notes = [f"{run.subject} {tracking.text}." for run, tracking in tracked]
    rates = [tracking.rms_rate for _, tracking in tracked]
    if max(rates) > (1 + TRACKING_TIE_FRACTION) * min(rates):
        return Verdict(
            "No verdict: the setpoints move at different speeds.",
            "Record the same path with each.",
            notes=notes,
        )
    tie_threshold = best_tracking.rms_error * (1 + TRACKING_TIE_FRACTION)
    if tied := [run for run, tracking in rest if tracking.rms_error <= tie_threshold]:
        choice = _select_simplest([best, *tied])
        return Verdict(
            f"Too close to call: {_join_names([best, *tied])} follow the moving setpoint equally "
            "well, with an RMS error of about "
            f"{best_tracking.axis.format_value(best_tracking.rms_error)}.",
            f"Run {choice.phrase}.",
            recommended=choice,
            notes=notes,
        )
    second, second_tracking = rest[0]
    reduction = 1 - best_tracking.rms_error / second_tracking.rms_error
    sentence = (
        f"{best.subject} wins: it {best_tracking.text}, which is {reduction:.0%} "
        f"less error than {second.phrase}."
    )
    return Verdict(sentence, f"Run {best.phrase}.", best, best, notes)


def _describe_response(run: Run) -> str:
    preposition = "In" if run.phrase == run.label else "Under"
    return f"{preposition} {run.phrase}, the robot {run.command_response}."


def judge_runs(runs: Sequence[Run]) -> Verdict:
    """Judge by steps if there are any, else by tracking, else by the response to commands."""
    step_runs = [run for run in runs if run.steps]
    tracked = [(run, run.tracking) for run in runs if run.tracking]
    if len(tracked) > len(step_runs):
        return _judge_tracking(tracked)
    if not step_runs:
        descriptions = [_describe_response(run) for run in runs if run.command_response]
        if descriptions:
            first, *rest = descriptions
            return Verdict(first, "To judge a controller, record its setpoint too.", notes=rest)
        return Verdict("No verdict: no setpoint steps were recorded.")
    verdict = _judge_steps(step_runs) if len(step_runs) > 1 else _judge_single(step_runs[0])
    notes = [f"{run.subject} {tracking.text}." for run, tracking in tracked]
    for run in runs:
        if not run.steps:
            notes.append(f"{run.subject} has no setpoint steps, so it is left out.")
        elif run.summary.faults:
            notes.append(f"{run.subject} {', and '.join(run.summary.faults)}.")
        elif (step := run.summary.worst_overshoot_step).overshoot_pct > step.allowed_overshoot_pct:
            notes.append(
                f"{run.subject} exceeds the allowed overshoot, but by no more than sensor noise."
            )
    if any(run.summary.unsettled or run.summary.takeovers for run in step_runs):
        notes.append(
            "For a step that did not settle, or that the PID took over, the settling time is the "
            "whole time for which the setpoint was held."
        )
    return verdict._replace(notes=notes)
