"""The demo, from a wheel that is unpacked outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

pytest.importorskip("rclpy")

ROOT = Path(__file__).parents[2]


def copy_kernel_cache(checkout, site):
    """Copy the compiled kernels. Numba reuses them if their sources' timestamps match."""
    for file in checkout.rglob("*.nb[ic]"):
        (copy := site / file.relative_to(checkout)).parent.mkdir(exist_ok=True)
        shutil.copy(file, copy)
    for file in site.rglob("*.py"):
        shutil.copystat(checkout / file.relative_to(site), file)


@pytest.fixture
def wheel_environment(tmp_path):
    """Environment variables under which the package is imported from the unpacked wheel."""
    source, site = tmp_path / "source", tmp_path / "site"
    for directory in ("src", "params", "sim_models"):
        skipped = shutil.ignore_patterns("*.egg-info", "__pycache__")
        shutil.copytree(ROOT / directory, source / directory, symlinks=True, ignore=skipped)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    ZipFile(next(source.glob("*.whl"))).extractall(site)
    shutil.rmtree(source)
    copy_kernel_cache(ROOT / "src", site)
    return os.environ | {"PYTHONPATH": f"{site}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")}


@pytest.mark.long
def test_the_demo_trains_records_and_judges(start_process, wheel_environment, tmp_path):
    demo = ("-m", "ddpg_control", "demo", "--steps", 90, "--out", "out", "--json")
    graph = start_process(sys.executable, *demo, env=wheel_environment)
    assert graph.wait(600) == 0, graph.output
    assert graph.processes() == []

    result = json.loads(graph.output.splitlines()[-1])
    assert result["limit"]["settling_s"] < result["braking"]["settling_s"] < 2
    assert result["limit"]["settling_s"] < result["pid"]["settling_s"] < 2
    assert result["ddpg"]["settling_s"] < result["pid"]["settling_s"]
    assert "out/train/policy.safetensors" in (tmp_path / "out/control.log").read_text()
    page = (tmp_path / result["report"]).read_text()
    assert all(text in page for text in ("DDPG policy", "braking curve", "Mean settling (s)"))
