"""The links in the Markdown files resolve, and their commands have valid options."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from typer.main import get_command

from ddpg_control.cli.main import create_app
from ddpg_control.launcher.arguments import ARGUMENTS

ROOT = Path(__file__).parents[1]
FENCED_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
LINK_TARGET = re.compile(r"""(?:\]\(|\b(?:src|href)=")([^\s)"]+)""")
COMMAND = re.compile(r"\b(?:ddpg-control|ros2(?= launch ddpg_control)) ([a-z][\w-]*)([^`#|\n]*)")


def read_prose(page: Path) -> str:
    return FENCED_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page: Path) -> set[str]:
    """The headings' anchors as GitHub generates them, with -1, -2... for duplicates."""
    headings = re.findall(r"^#+ +(.*\S)", read_prose(page), re.MULTILINE)
    texts = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    names = Counter(re.sub(r"[^\w\- ]", "", text).replace(" ", "-") for text in texts)
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def find_broken_links(page: Path) -> list[str]:
    broken = []
    for target in LINK_TARGET.findall(re.sub(r"`[^`\n]*`", "", read_prose(page))):
        url = urlsplit(target)
        if url.scheme:
            continue
        file = page.parent / unquote(url.path) if url.path else page
        has_headings = url.fragment and file.suffix == ".md"
        if not file.exists() or (has_headings and url.fragment not in list_anchors(file)):
            broken.append(target)
    return broken


def test_every_relative_link_resolves():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    assert ROOT / "docs/reference/ros.md" in pages
    broken = [
        f"{page.relative_to(ROOT)}: {link}" for page in pages for link in find_broken_links(page)
    ]
    assert not broken, "\n".join(broken)


def test_a_missing_file_image_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `nav2` command\n```sh\n# A comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](other.md#the-nav2-command) [b](#top) [c](https://example.org) `[d](code)`\n"
        '[e](gone.md) [f](other.md#a-comment) [g](#gone) ![h](gone.png) <img src="gone.svg">\n'
    )
    assert find_broken_links(page) == [
        "gone.md",
        "other.md#a-comment",
        "#gone",
        "gone.png",
        "gone.svg",
    ]


def find_unknown_names(text: str) -> list[str]:
    """The subcommands, options and launch arguments in `text` that the program does not have."""
    commands, unknown = get_command(create_app()).commands, []
    for name, arguments in COMMAND.findall(text.replace("\\\n", " ")):
        if name not in commands:
            unknown.append(name)
            continue
        known = {"--help"}
        for parameter in commands[name].params:
            known |= {*parameter.opts, *parameter.secondary_opts}
        if name == "launch" and (kind := re.search(r"\b(train|control)\b", arguments)):
            known |= {declaration[0] for declaration in ARGUMENTS[kind[0]].list_declarations()}
        used = re.findall(r"(?<= )--\w[\w-]*|\w+(?=:=)", arguments)
        unknown += [f"{name} {each}" for each in used if each not in known]
    return unknown


def test_every_documented_command_has_valid_options():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    assert not find_unknown_names("\n".join(page.read_text(encoding="utf-8") for page in pages))


def test_an_unknown_subcommand_option_or_launch_argument_is_found():
    text = (
        "`ddpg-control tune` and `ddpg-control train --seed 1 --sed 2`\n"
        "ros2 launch ddpg_control control.launch.py sim:=false \\\n  simulated:=true  # --note"
    )
    assert find_unknown_names(text) == ["tune", "train --sed", "launch simulated"]
