"""Every benchmark: its table rows, and how one sample is measured, ours before each peer's."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks import scaling
from benchmarks.process import CLI, PEERS_PYTHON, RELEASE, ROOT, call_function, run_command
from benchmarks.table import RATE, Row, Sample

PEERS = ("SB3", "SBX")
BASELINE_RELEASE = "release 0.2.0"
SMALL = {"task": "Pendulum-v1", "hidden": [64] * 3, "batch": 64}
LARGE = {"task": "Pendulum-v1", "hidden": [256] * 3, "batch": 256}
HOUR_S = 3600


class SampleConfig(NamedTuple):
    seed: int
    smoke: bool
    timeout_scale: float
    """Multiplies a peer's training timeout."""

    @property
    def step_options(self) -> list[str]:
        return ["--steps=400"] if self.smoke else []

    @property
    def window_s(self) -> float:
        return 0.02 if self.smoke else 0.4


class Benchmark(NamedTuple):
    measure: Callable[[SampleConfig], Sample]
    repeats: int
    rows: list[Row]


def measure_solve_time(
    config: SampleConfig,
    task: str,
    peers: tuple[str, ...],
    timeout_s: float,
    goal: dict[str, float],
) -> Sample:
    """Time whole processes until `goal`. A peer's CPU timeout is max(`timeout_s`, 3.2 × ours)."""
    options = [f"--task={task}", f"--seed={config.seed}", *(f"--set={k}={goal[k]}" for k in goal)]
    runs = {
        "ours": run_command(
            CLI, "train", *options, *config.step_options, "--until-solved", "--json"
        )
    }
    timeout_s = (
        0 if config.smoke else config.timeout_scale * max(timeout_s, 3.2 * runs["ours"].cpu_seconds)
    )
    for peer in peers:
        runs[peer] = call_function(
            "peers.solve", peer=peer, task=task, seed=config.seed, goal=goal, timeout_s=timeout_s
        )
    sample = {}
    for name, process in runs.items():
        sample |= {name: process.seconds, f"{name} cpu": process.cpu_seconds}
        sample |= {f"{name} {key}": process.result[key] for key in ("solved", "steps", "score")}
    return sample


def create_solve_benchmark(
    title: str,
    task: str,
    goal: dict[str, float],
    *,
    peers: tuple[str, ...] = ("SBX",),
    timeout_s: float = 30,
    faster: float | None = None,
    seeds: int = 3,
) -> Benchmark:
    row = Row(f"Whole process, {title}", "s", peers=peers, faster=faster)
    return Benchmark(
        partial(measure_solve_time, task=task, peers=peers, timeout_s=timeout_s, goal=goal),
        seeds,
        [row],
    )


def create_generic_benchmark(task: str, solved_at: float, **goal: float) -> Benchmark:
    """A Gymnasium task on which each side uses only its task-independent settings."""
    title = f"{task} to " + f"{solved_at:,}".replace("-", "−")
    return create_solve_benchmark(
        title, task, {"solved_at": solved_at, **goal}, timeout_s=60, faster=3, seeds=5
    )


def _measure_update_rate(
    side: str, config: SampleConfig, shape: dict[str, Any], update_count: int, **overrides: object
) -> float:
    """The better update rate on one core and on two, with `update_count` updates per call."""
    update_count = 8 if config.smoke else update_count
    arguments = shape | overrides | {"update_count": update_count, "window_s": config.window_s}
    return max(
        call_function(f"{side}.measure_update_rate", cores, **arguments).result for cores in (1, 2)
    )


def measure_small_updates(config: SampleConfig) -> Sample:
    return {
        "ours": _measure_update_rate("ours", config, SMALL, 256, seeds=1),
        "SB3": _measure_update_rate("peers", config, SMALL, 64, peer="SB3"),
        "SBX": _measure_update_rate("peers", config, SMALL, 256, peer="SBX"),
        "ten": _measure_update_rate("ours", config, SMALL, 256, seeds=10),
    }


def measure_large_updates(config: SampleConfig) -> Sample:
    ours = partial(_measure_update_rate, "ours", config, LARGE, 64, seeds=1)
    return {
        "float32": ours(compute={"bfloat16": False}),
        "SBX": _measure_update_rate("peers", config, LARGE, 64, peer="SBX"),
        "ours": ours(),
    }


def measure_action_time(config: SampleConfig) -> Sample:
    arguments = {"task": "Pendulum-v1", "hidden": [64, 64], "window_s": config.window_s / 2}
    ours = call_function("ours.measure_action_time", **arguments).result
    peer = call_function("peers.measure_action_time", peer="SBX", **arguments).result
    return {"ours": ours * 1e6, "SBX": peer * 1e6}


def measure_memory(config: SampleConfig) -> Sample:
    arguments = {"task": "HalfCheetah-v5", "row_count": 2000 if config.smoke else 10**6}
    ours = call_function("ours.fill_buffer", **arguments).megabytes
    return {
        "ours": ours,
        "SB3": call_function("peers.fill_buffer", peer="SB3", **arguments).megabytes,
    }


def measure_latency(config: SampleConfig) -> Sample:
    return call_function("ros.measure_latency", cores=2, count=10 if config.smoke else 500).result


def measure_startup(_: SampleConfig) -> Sample:
    return {
        "help": run_command(CLI, "--help").seconds,
        "launch": call_function("ros.measure_first_command_time", cores=2).result,
        **call_function("ros.measure_policy_node", cores=2).result,
    }


def measure_topic_training(config: SampleConfig) -> Sample:
    steps = ["steps:=100"] if config.smoke else []
    graph = run_command(CLI, "launch", "train", f"seed:={config.seed}", *steps, cores=2)
    in_process = run_command(CLI, "train", f"--seed={config.seed}", *config.step_options, cores=2)
    return {"ours": graph.seconds, "one process": in_process.seconds}


def measure_analyze(config: SampleConfig, hours: int) -> Sample:
    """Seconds of `analyze` per recorded hour. The baseline loop reads only the one-hour bag."""
    sample = {}
    for length in sorted({1, hours}):
        with TemporaryDirectory() as directory:
            bag = Path(directory, "bag")
            call_function(
                "bags.write_long_bag", path=bag, seconds=length * (5 if config.smoke else HOUR_S)
            )
            seconds = run_command(CLI, "analyze", bag).seconds
            sample["ours" if length == hours else "one hour"] = seconds / length
            if hours == 1:
                sample["rosbags loop"] = call_function("bags.deserialize_bag", path=bag).seconds
    return sample


def measure_tools(_: SampleConfig) -> Sample:
    with TemporaryDirectory() as directory:
        bag = Path(directory, "drive.mcap")
        call_function("bags.write_excitation_bag", path=bag)
        identify = run_command(CLI, "identify", bag, "--out=robot.yaml", cores=2).seconds
        autotune = run_command(CLI, "autotune", bag, "--out=tuned", cores=2).seconds
    tune = run_command(CLI, "tune-pid", "--out=pid.yaml", cores=2).seconds
    return {"identify": identify, "autotune": autotune, "tune": tune}


def measure_demo(config: SampleConfig) -> Sample:
    programs = {"ours": CLI, BASELINE_RELEASE: RELEASE / ".venv/bin/ddpg-control"}
    return {
        name: run_command(cli, "demo", *config.step_options, cores=2).seconds
        for name, cli in programs.items()
    }


def measure_tests(config: SampleConfig) -> Sample:
    make_arguments = ["ARGS=tests/test_benchmark_table.py"] if config.smoke else []
    trees = {"ours": ROOT, BASELINE_RELEASE: RELEASE}
    return {
        name: run_command("make", "-C", tree, "test", *make_arguments, cores=2).seconds
        for name, tree in trees.items()
    }


@cache
def warm_up() -> None:
    """Fill the bytecode and page caches for both sides, untimed."""
    run_command(CLI, "train", "--task=cartpole", "--steps=1")
    run_command(
        PEERS_PYTHON, "-c", "import benchmarks.peers, gymnasium_robotics, sbx", with_tree_path=True
    )


LARGE_ROWS = [
    Row("Updates, 3×256, batch 256", RATE, peers=("SBX",), faster=2),
    Row("The same, in float32", RATE, "float32", ("SBX",)),
]
SMALL_ROWS = [
    Row("Updates, 3×64, batch 64", RATE, peers=PEERS, faster=1),
    Row("The same, over ten seeds", RATE, "ten", ("SBX",), faster=1.5),
]
START_ROWS = [
    Row("`--help`", "s", "help", under=0.3),
    Row("`launch control` to the first command", "s", "launch"),
    Row("The policy node's start", "s", "start", under=1),
    Row("The policy node's memory", "MB", "memory", under=120),
]
LATENCY_ROWS = [
    Row(f"IMU message to `cmd_vel`, {each}", "ms", f"ours {each}", (f"relays {each}",), within=1.5)
    for each in ("median", "p99")
]
TOOL_ROWS = [
    Row("`tune-pid` on the car", "s", "tune"),
    Row("`identify`, 60 s bag", "s", "identify"),
    Row("`autotune`, the same bag", "s", "autotune"),
]


def _create_benchmark(
    measure: Callable[[SampleConfig], Sample], title: str, unit: str, *peers: str, **target: Any
) -> Benchmark:
    return Benchmark(measure, 1, [Row(title, unit, peers=peers, **target)])


SUITE = {
    "start": Benchmark(measure_startup, 3, START_ROWS),
    "action": _create_benchmark(measure_action_time, "One action, 64×64", "µs", "SBX", faster=3),
    "large": Benchmark(measure_large_updates, 3, LARGE_ROWS),
    "memory": _create_benchmark(
        measure_memory, "Peak memory, 10⁶ HalfCheetah-v5 transitions", "MB", "SB3"
    ),
    "tools": Benchmark(measure_tools, 1, TOOL_ROWS),
    "analyze": _create_benchmark(
        partial(measure_analyze, hours=1),
        "`analyze`, one hour at 100 Hz",
        "s",
        "rosbags loop",
        faster=2,
    ),
    "latency": Benchmark(measure_latency, 1, LATENCY_ROWS),
    "fetch": create_solve_benchmark("FetchReach to 95%", "fetch_reach", {}, peers=PEERS, faster=2),
    "cartpole": create_solve_benchmark("InvertedPendulum-v5 to 950", "cartpole", {}, faster=3),
    "pendulum": create_generic_benchmark("Pendulum-v1", -200, best_score=0),
    "reacher": create_generic_benchmark("Reacher-v5", -7, best_score=0),
    "double-pendulum": create_generic_benchmark("InvertedDoublePendulum-v5", 9000),
    "hopper": create_generic_benchmark("Hopper-v5", 1000),
    "pusher": create_generic_benchmark("Pusher-v5", -40, best_score=0),
    "swimmer": create_generic_benchmark("Swimmer-v5", 35),
    "small": Benchmark(measure_small_updates, 3, SMALL_ROWS),
    "demo": Benchmark(measure_demo, 3, [Row("`demo`", "s", peers=(BASELINE_RELEASE,), faster=2)]),
    "tests": _create_benchmark(measure_tests, "`make test`", "s", BASELINE_RELEASE, faster=2),
    "topics": _create_benchmark(
        measure_topic_training, "Training the car over topics", "s", "one process", within=2
    ),
    "car": create_solve_benchmark(
        "the car to the tuned PID's step test", "heading", {"solved_at": 1.2}, faster=3
    ),
    "ten-hours": _create_benchmark(
        partial(measure_analyze, hours=10),
        "`analyze`, ten hours: each hour",
        "s",
        "one hour",
        within=1.2,
    ),
    "scaling": Benchmark(
        lambda config: scaling.measure_scaling(config.seed, config.smoke), 1, scaling.ROWS
    ),
}
