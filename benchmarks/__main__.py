"""Runs the benchmarks, saves each sample when it completes, and prints the table."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import table
from benchmarks.suite import SUITE, SampleConfig, warm_up
from ddpg_control.errors import RunError, create_unknown_name_error
from ddpg_control.files import write_atomic
from tests.support.graphs import claim_domain

FIRST_SEED = 7001
"""Neither side was tuned on these seeds."""


def _load_samples(path: Path) -> list[table.Sample]:
    return json.loads(path.read_text()) if path.exists() else []


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(SUITE)}.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, help="Samples, or seeds, of each.")] = None,
    timeout_scale: Annotated[
        float, typer.Option("--patience", min=1, help="Multiplies the peers' timeouts.")
    ] = 1,
    overwrite: Annotated[bool, typer.Option("--again", help="Replace saved samples.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Tiny sizes, to test the code.")] = False,
    out: Annotated[Path, typer.Option(help="Where samples are saved.")] = Path("runs/bench"),
) -> None:
    """Benchmark against the peers. Saved samples are not measured again."""
    for name in set(names or ()) - set(SUITE):
        raise typer.BadParameter(str(create_unknown_name_error("benchmark", name, SUITE)))
    out = out / "smoke" if smoke else out
    out.mkdir(parents=True, exist_ok=True)
    domain, _domain_lock = claim_domain()
    os.environ["ROS_DOMAIN_ID"] = str(domain)
    failed = []
    try:
        for name in names or SUITE:
            benchmark, path, start_time = SUITE[name], out / f"{name}.json", time.monotonic()
            samples = [] if overwrite else _load_samples(path)
            saved_count = len(samples)
            try:
                while len(samples) < (repeats or (1 if smoke else benchmark.repeats)):
                    if not smoke:
                        warm_up()
                    config = SampleConfig(FIRST_SEED + len(samples), smoke, timeout_scale)
                    samples.append(benchmark.measure(config))
                    write_atomic(path, json.dumps(samples, indent=1))
            except RunError as error:
                print(error, file=sys.stderr)
                failed.append(name)
            summary = f"{len(samples) - saved_count} new samples, {saved_count} saved earlier"
            print(f"{name}: {summary}, {time.monotonic() - start_time:.0f} s", file=sys.stderr)
    finally:
        print(table.HEADER)
        for name, benchmark in SUITE.items():
            if samples := _load_samples(out / f"{name}.json"):
                print(*(table.format_row(row, samples) for row in benchmark.rows), sep="\n")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


typer.run(main)
