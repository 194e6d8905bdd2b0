"""The ament package. Its folders are links to those at the top of the repository."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "ddpg_control"
shared = [
    (f"share/{NAME}/{file.parent}", [str(file)])
    for pattern in ("launch/*.launch.py", "params/**/*.*", "sim_models/**/*.*")
    for file in Path().glob(pattern)
]
nodes = [file.stem for file in Path(NAME, "nodes").glob("[!_]*.py")]

# Our processes find their libraries through this note: see ddpg_control/dependencies.py.
clone = Path("resource/clone")
clone.write_text(str(Path(NAME).resolve().parents[1]))

setup(
    name=NAME,
    version=ElementTree.parse("package.xml").findtext("version"),
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "share/**/*", "**/*.html", "**/*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/ament_index/resource_index/{NAME}_clone", [str(clone)]),
        (f"share/{NAME}", ["package.xml"]),
        *shared,
    ],
    entry_points={
        "console_scripts": [
            "ddpg-control = ddpg_control.cli.main:main",
            *(f"{node} = ddpg_control.cli.node:main" for node in nodes),
        ]
    },
)
