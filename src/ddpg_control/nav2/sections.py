"""The parameters of each node in a ROS 2 parameter file, as nodes of an editable `Document`.

Node names are matched by `ros_params`. Its reader is not used, since it returns plain values with
no offsets, and rejects duplicate keys and the top-level anchors that users' files have.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ddpg_control.nav2.document import Document, MappingNode, ParameterValue, ValueNode
from ddpg_control.ros_params import SECTION, matches_node


@dataclass(eq=False)
class NodeSection:
    """One `ros__parameters` mapping.

    Attributes:
        name: The node's name with its namespace and no leading slash. It may contain `*` and `**`.
        mapping: The parameters.
        parent: The mapping that contains `key`.
        key: The last part of `name`, as the file spells it.
    """

    name: str
    mapping: MappingNode
    parent: MappingNode
    key: str

    @property
    def namespace(self) -> str:
        return self.name.rpartition("/")[0]

    def matches_node(self, node_name: str) -> bool:
        """Whether the node `node_name`, with no leading slash, reads this section."""
        return matches_node(f"/{self.name}", f"/{node_name}")


class NodeParameters:
    """The parameters of one node, from its own section and from the wildcards that match it.

    Iteration yields each dotted name and its value, in order of increasing precedence.

    Args:
        section: The node's own section.
        sections: All sections in file order. A later one overrides an earlier one.
    """

    def __init__(self, section: NodeSection, sections: list[NodeSection]) -> None:
        self.name, self.section = section.name, section
        self._mappings = [
            each.mapping for each in sections if each is section or each.matches_node(self.name)
        ]

    @property
    def short_name(self) -> str:
        """The name without its namespace."""
        return self.name.rpartition("/")[2]

    def __iter__(self) -> Iterator[tuple[str, ValueNode]]:
        for mapping in self._mappings:
            yield from _flatten_mapping(mapping, "")

    def find_values(self, name: str) -> list[ValueNode]:
        """Every definition of the dotted `name`. The last one takes effect."""
        return [value for mapping in self._mappings for value in _find_values(mapping, name)]

    def add_parameter(self, name: str, value: ParameterValue) -> ValueNode:
        """Add the dotted `name` to the node's own section, in its deepest existing group."""
        mapping = self.section.mapping
        while groups := [
            (key, node)
            for key, node in mapping.entries
            if isinstance(node, MappingNode) and name.startswith(f"{key}.")
        ]:
            key, mapping = groups[-1]
            name = name.removeprefix(f"{key}.")
        mapping.added_entries.append((name, value_node := ValueNode(None, value)))
        return value_node


def find_sections(document: Document) -> list[NodeSection]:
    """The file's sections, in order. A namespace may be nested or written with slashes."""
    return [section for root in document.roots for section in _iterate_sections(root, "")]


def create_empty_section(sibling: NodeSection, short_name: str) -> NodeSection:
    """A section for the node `short_name` in the namespace of `sibling`, not yet in the file."""
    key, name = (
        re.sub(r"[^/]*$", short_name, each, count=1) for each in (sibling.key, sibling.name)
    )
    return NodeSection(name, MappingNode(), sibling.parent, key)


def insert_section(section: NodeSection) -> None:
    """Insert a section from `create_empty_section` into the file, unless it is still empty."""
    if section.mapping.added_entries:
        key = f'"{section.key}"' if section.key.startswith("*") else section.key
        section.parent.added_entries.append((key, MappingNode([(SECTION, section.mapping)])))


def _iterate_sections(parent: MappingNode, namespace: str) -> Iterator[NodeSection]:
    for key, node in parent:
        if isinstance(node, MappingNode) and key != SECTION:
            name = f"{namespace}/{key.strip('/')}".strip("/")
            for child_key, child in node:
                if child_key == SECTION and isinstance(child, MappingNode):
                    yield NodeSection(name, child, parent, key)
            yield from _iterate_sections(node, name)


def _flatten_mapping(mapping: MappingNode, prefix: str) -> Iterator[tuple[str, ValueNode]]:
    for key, node in mapping:
        if isinstance(node, MappingNode):
            yield from _flatten_mapping(node, f"{prefix}{key}.")
        else:
            yield prefix + key, node


def _find_values(mapping: MappingNode, name: str) -> Iterator[ValueNode]:
    for key, node in mapping:
        if isinstance(node, ValueNode) and key == name:
            yield node
        elif isinstance(node, MappingNode) and name.startswith(f"{key}."):
            yield from _find_values(node, name.removeprefix(f"{key}."))
