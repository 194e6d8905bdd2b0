"""Runs a study on two Ray nodes, and kills one of them during it.

Usage: PROGRAM FILE OUTPUT_DIRECTORY RAY_DIRECTORY, where PROGRAM is Python code that runs
`ddpg-control`. It requires its own network and PID namespaces, so that Ray can reach only loopback
and exits with it. The output directory is hidden from both nodes.
"""

import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

HEAD_ADDRESS = "127.0.0.1:6379"
HIDE_DIRECTORY = 'mount -t tmpfs none "$0" && exec "$@"'
program, file, directory, ray_directory = sys.argv[1:]
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_TMPDIR": ray_directory,
}


def start_node(*options):
    ray = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block", *options]
    ray += ["--num-cpus=1", "--object-store-memory=100000000", "--disable-usage-stats"]
    ray += ["--node-ip-address=127.0.0.1"]
    command = ["unshare", "--mount", "sh", "-c", HIDE_DIRECTORY, directory, *ray]
    node = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    if not any("Ray runtime started" in line for line in node.stdout):
        sys.exit("a Ray node did not start")
    return node


if any(each.isup for each in psutil.net_if_stats().values()):
    sys.exit("this needs a new network namespace")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
Path(directory).mkdir()
head = start_node("--head", "--port=6379", "--include-dashboard=false")
node = start_node(f"--address={HEAD_ADDRESS}")
command = [sys.executable, "-c", program, "study", file, "--out", directory, "--ray", HEAD_ADDRESS]
study = subprocess.Popen(command)
while study.poll() is None and len([*Path(directory).glob("groups/*/checkpoint.safetensors")]) < 2:
    time.sleep(0.02)
for process in [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]:
    with suppress(psutil.NoSuchProcess):
        process.kill()
sys.exit(study.wait())
