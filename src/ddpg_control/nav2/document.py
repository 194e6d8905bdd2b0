"""A YAML file that is edited in place, so that only the bytes of changed values differ.

The tree is built from the parser's events, which give each value's offsets in the text. A load
and dump would restyle the file, and would reject the duplicate keys that ROS accepts.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML, YAMLError, events

from ddpg_control.errors import InputError
from ddpg_control.files import MAX_YAML_BYTES, MAX_YAML_DEPTH, read_bytes

INTEGER_PATTERN = re.compile(r"[-+]?\d{1,18}")
DOUBLE_PATTERN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\.?inf|\.?nan)", re.IGNORECASE)
BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)

type ParameterValue = bool | float | str | Sequence[ParameterValue] | MappingNode | None
"""A mapping occurs only as an item of a list, and None only for a parameter that is not set."""
type Entry = tuple[str, MappingNode | ValueNode]


@dataclass(eq=False)
class ValueNode:
    """A scalar or a list.

    Attributes:
        original: The value in the file.
        current: The value that `Document.render_text` writes.
        start: The offset of a scalar's or an alias's first character.
        end: The offset after its last character.
        line: Its line number, from 1. None for a value that was added.
        items: The nodes of a list's items, other than mappings.
        anchor: The node that this one is an alias of.
        expanded_size: The number of values with all aliases expanded.
    """

    original: ParameterValue
    current: ParameterValue
    start: int = 0
    end: int = 0
    line: int | None = None
    items: list["ValueNode"] = field(default_factory=list)
    anchor: "ValueNode | None" = None
    expanded_size: int = 1

    def set_value(self, value: ParameterValue) -> None:
        """Replace a scalar, or each item of a list by that of a list of the same length."""
        self.current = value
        if isinstance(value, list):
            for item, item_value in zip(self.items, value, strict=False):
                item.current = item_value


@dataclass(eq=False)
class MappingNode:
    """A YAML mapping. Iteration yields its entries in order of increasing precedence.

    Attributes:
        entries: In file order, so the last of a duplicate key takes effect.
        added_entries: Those that `Document.render_text` inserts.
        merged: The mappings that `<<` includes, in order of increasing precedence.
        is_flow_style: Whether it is written in braces.
        indent: The column of its keys.
        end: The offset after its last entry.
        expanded_size: The number of values with all aliases expanded.
    """

    entries: list[Entry] = field(default_factory=list)
    added_entries: list[Entry] = field(default_factory=list)
    merged: list["MappingNode"] = field(default_factory=list)
    is_flow_style: bool = False
    indent: int = 0
    end: int = 0
    expanded_size: int = 1

    def __iter__(self) -> Iterator[Entry]:
        for mapping in self.merged:
            yield from mapping
        yield from self.entries
        yield from self.added_entries


class TextEdit(NamedTuple):
    """The replacement of the characters from offset `start` up to offset `end`."""

    start: int
    end: int
    text: str


class Document:
    """A parsed YAML file. `roots` has the top-level mapping of each of its documents.

    Raises:
        InputError: The file is missing, exceeds a size or depth limit, or is not YAML in UTF-8.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values: list[ValueNode] = []
        self._mappings: list[MappingNode] = []
        self._anchors: dict[str, MappingNode | ValueNode] = {}
        self._last_node_end = 0
        try:
            self._text = read_bytes(path, MAX_YAML_BYTES).decode()
            # ROS accepts a tab between tokens, and this parser does not.
            untabbed = re.sub(r"(?<=\S)[ \t]+", lambda match: " " * len(match[0]), self._text)
            self._events: Iterator[events.Event] = YAML(typ="safe", pure=True).parse(untabbed)
            nodes = [
                self._parse_node(event, 0)
                for event in self._events
                if isinstance(event, events.NodeEvent)
            ]
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: not UTF-8 text, which ROS needs; convert it") from error
        except YAMLError as error:
            raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
        self.roots = [node for node in nodes if isinstance(node, MappingNode)]

    def render_text(self) -> str:
        """The original text, with the changed values replaced and the added entries inserted."""
        edits = [
            TextEdit(value.start, value.end, format_value(value.current))
            for value in self._values
            if _needs_replacement(value)
        ]
        # A nested mapping precedes its parent here, which matters if both end at one offset.
        edits += [self._build_insertion(each) for each in self._mappings if each.added_entries]
        parts, offset = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit.start):
            parts += [self._text[offset:start], text]
            offset = end
        return "".join(parts) + self._text[offset:]

    def _build_insertion(self, mapping: MappingNode) -> TextEdit:
        if mapping.is_flow_style:
            text = ", ".join(f"{key}: {_format_flow(node)}" for key, node in mapping.added_entries)
            separator = ", " if mapping.entries or mapping.merged else ""
            return TextEdit(mapping.end, mapping.end, separator + text)
        newline = "\r\n" if "\r\n" in self._text else "\n"
        line_remainder = re.match(r"[^\r\n]*", self._text[mapping.end :])
        offset = mapping.end + (line_remainder.end() if line_remainder else 0)
        lines = _format_block(mapping.added_entries, mapping.indent)
        return TextEdit(offset, offset, "".join(newline + line for line in lines))

    def _parse_node(self, event: events.Event, depth: int) -> MappingNode | ValueNode:
        if isinstance(event, events.AliasEvent):
            return self._parse_alias(event)
        node: MappingNode | ValueNode
        if depth > MAX_YAML_DEPTH:
            raise InputError(
                f"{self._path}: nested deeper than the limit of {MAX_YAML_DEPTH} levels"
            )
        if isinstance(event, events.MappingStartEvent):
            node = self._parse_mapping(event, depth)
        elif isinstance(event, events.SequenceStartEvent):
            node = self._parse_list(event, depth)
        else:
            assert isinstance(event, events.ScalarEvent)
            node = self._parse_scalar(event)
        if node.expanded_size > MAX_YAML_BYTES:
            raise InputError(
                f"{self._path}: over {MAX_YAML_BYTES} values with its aliases expanded"
            )
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _parse_scalar(self, event: events.ScalarEvent) -> ValueNode:
        """A quoted scalar is a string, as it is in ROS."""
        end = event.end_mark.index
        if event.value or event.style:
            is_block_scalar = event.style in ("|", ">")
            self._last_node_end = len(self._text[:end].rstrip()) if is_block_scalar else end
        value = event.value if event.style else _parse_plain_scalar(event.value)
        # The event's `start_mark` includes an anchor or a tag.
        start = end - len(event.value) - 2 * (event.style in ("'", '"'))
        node = ValueNode(value, value, start, end, event.start_mark.line + 1)
        self._values.append(node)
        return node

    def _parse_list(self, event: events.SequenceStartEvent, depth: int) -> ValueNode:
        values: list[ParameterValue] = []
        node = ValueNode(values, values, line=event.start_mark.line + 1)
        for child in self._iterate_children(event):
            item = self._parse_node(child, depth + 1)
            node.expanded_size += item.expanded_size
            values.append(item if isinstance(item, MappingNode) else item.original)
            node.items += [item] if isinstance(item, ValueNode) else []
        self._values.append(node)
        return node

    def _parse_mapping(self, event: events.MappingStartEvent, depth: int) -> MappingNode:
        mapping = MappingNode(is_flow_style=bool(event.flow_style), end=event.end_mark.index)
        for child in self._iterate_children(event):
            mapping.indent = child.start_mark.column
            key_node = self._parse_node(child, depth + 1)
            node = self._parse_node(next(self._events), depth + 1)
            mapping.expanded_size += node.expanded_size
            mapping.end = self._last_node_end
            key = str(key_node.original) if isinstance(key_node, ValueNode) else ""
            sources = node.original if isinstance(node, ValueNode) else [node]
            if key != "<<":
                mapping.entries.append((key, node))
            elif isinstance(sources, list):
                mapping.merged += [each for each in sources[::-1] if isinstance(each, MappingNode)]
        self._mappings.append(mapping)
        return mapping

    def _iterate_children(self, start: events.CollectionStartEvent) -> Iterator[events.Event]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event
        if start.flow_style:
            self._last_node_end = event.end_mark.index

    def _parse_alias(self, event: events.AliasEvent) -> MappingNode | ValueNode:
        """A mapping is shared with its anchor. A value is copied, so that it can change alone."""
        start, end, line = event.start_mark.index, event.end_mark.index, event.start_mark.line + 1
        self._last_node_end = end
        if (node := self._anchors.get(event.anchor)) is None:
            raise InputError(f"{self._path}: line {line}: *{event.anchor} has no anchor before it")
        if isinstance(node, ValueNode):
            node = replace(node, start=start, end=end, line=line, items=[], anchor=node)
            self._values.append(node)
        return node


def format_value(value: ParameterValue) -> str:
    """`value` as YAML. A float keeps its decimal point, since ROS rejects an integer for it."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", re.sub("(inf|nan)", r".\1", repr(value)))
    return json.dumps(value, default=str)


def _parse_plain_scalar(text: str) -> bool | float | str:
    if INTEGER_PATTERN.fullmatch(text):
        return int(text)
    if DOUBLE_PATTERN.fullmatch(text):
        return float(text.lower().replace(".inf", "inf").replace(".nan", "nan"))
    return BOOLEANS.get(text.lower(), text)


def _needs_replacement(node: ValueNode) -> bool:
    """Whether a scalar has changed, or an alias differs from its anchor. `repr` equates NaNs."""
    if node.anchor:
        return repr(node.current) != repr(_get_rendered_value(node.anchor))
    return not isinstance(node.original, list) and repr(node.current) != repr(node.original)


def _get_rendered_value(node: ValueNode) -> ParameterValue:
    if node.items and isinstance(node.original, list) and len(node.items) == len(node.original):
        return [_get_rendered_value(item) for item in node.items]
    return node.current


def _format_flow(node: MappingNode | ValueNode) -> str:
    if isinstance(node, ValueNode):
        return format_value(node.current)
    return "{" + ", ".join(f"{key}: {_format_flow(child)}" for key, child in node) + "}"


def _format_block(entries: list[Entry], indent: int) -> Iterator[str]:
    """The lines of `entries` in block style, with a blank line before a top-level mapping."""
    for key, node in entries:
        if isinstance(node, ValueNode):
            yield f"{' ' * indent}{key}: {format_value(node.current)}"
        else:
            yield from [""] * (indent == 0)
            yield f"{' ' * indent}{key}:"
            yield from _format_block(list(node), indent + 2)
