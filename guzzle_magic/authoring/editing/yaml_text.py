"""Changes a YAML file's values and leaves every other line as it was: comments, order, quoting and spacing.

Round-trip libraries such as ruamel.yaml rewrite the whole file, which changes the indentation of untouched lines.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

from guzzle_magic.config.documents import parse_document
from guzzle_magic.config.yaml_writer import as_yaml, fits_a_line
from guzzle_magic.errors import ConfigError


def rewritten(text: str, wanted: dict[str, Any], file: str) -> str:
    """`text`, changed as little as it takes to hold `wanted`."""
    text = text if text.endswith("\n") or not text else f"{text}\n"
    old, root = parse_document(text, file), yaml.compose(text, Loader=yaml.BaseLoader)
    if old == wanted:
        return text
    if root is None:
        return text + as_yaml(wanted)
    lines = text.splitlines(keepends=True)
    if _is_block(root):
        first, body = _first_line(root), _edited(lines, root, old, wanted)
    else:
        first, body = root.start_mark.line, _replaced(lines, root, wanted, 0, flow=True)
    result = "".join([*lines[:first], *body, *lines[_end_line(lines, root) :]])
    if not _holds(result, wanted):
        raise ConfigError(
            "This change cannot be made alone: the file shares the value through a YAML anchor, or lays it out oddly.",
            where=file,
            cure="Nothing was saved. Make it in a text editor.",
        )
    return result


def _holds(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return parse_document(text, "") == wanted
    except ConfigError:
        return False


def _edited(lines: list[str], node: yaml.Node, old: Any, new: Any) -> list[str]:
    return (_edited_section if isinstance(node, yaml.MappingNode) else _edited_list)(lines, node, old, new)


def _edited_section(lines: list[str], node: yaml.Node, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    indent, cursor, result = node.value[0][0].start_mark.column, _first_line(node), []
    for key_node, value in node.value:
        key, first = key_node.value, key_node.start_mark.line
        result += lines[cursor:first]
        cursor = max(_end_line(lines, value), first + 1)
        if old.get(key) == new.get(key):
            result += lines[first:cursor]
        elif _can_edit(value, new.get(key)) and _first_line(value) > first:
            result += lines[first : _first_line(value)] + _edited(lines, value, old[key], new[key])
        elif key in new:
            result += _replaced(lines, value, {key: new[key]}, indent, flow=False)
    own = {key_node.value for key_node, _ in node.value}
    added = {key: value for key, value in new.items() if key not in own and value != old.get(key)}
    return result + (_indented(as_yaml(added), indent) if added else [])


def _edited_list(lines: list[str], node: yaml.Node, old: list[Any], new: list[Any]) -> list[str]:
    """An entry that moves takes the comments above it along."""
    top = lines[_first_line(node)]
    indent = len(top) - len(top.lstrip())
    ends = [_first_line(node), *(_end_line(lines, item) for item in node.value)]
    result: list[str] = []
    for value, index in zip(new, _old_indexes(old, new), strict=True):
        if index is None:
            result += _indented(_list_entry(value), indent)
            continue
        item = node.value[index]
        first = item.start_mark.line
        result += lines[ends[index] : first]
        if value == old[index]:
            result += lines[first : ends[index + 1]]
        elif _can_edit(item, value):
            undashed = [*lines[:first], lines[first].replace("-", " ", 1), *lines[first + 1 :]]
            result += _dashed(_edited(undashed, item, old[index], value), indent)
        else:
            result += _with_comment(_indented(_list_entry(value), indent), lines, item)
    return result


def _old_indexes(old: list[Any], new: list[Any]) -> list[int | None]:
    """For each new entry, the index of its old one: an equal entry, else one of the same name, else the next unused."""
    origins: list[int | None] = [None] * len(new)
    unclaimed = list(range(len(old)))
    for identity in (lambda entry: entry, _name_of, lambda _: None):
        for place, value in enumerate(new):
            if origins[place] is None:
                origins[place] = found = next((n for n in unclaimed if identity(old[n]) == identity(value)), None)
                unclaimed = [n for n in unclaimed if n != found]
    return origins


def _name_of(entry: Any) -> Any:
    return entry.get("name", next(iter(entry), None)) if isinstance(entry, dict) else entry


def _list_entry(value: Any) -> str:
    return "".join(_dashed(_indented(as_yaml(value, flow=fits_a_line(value)), 2), 0))


def _dashed(entry: list[str], indent: int) -> list[str]:
    first = next(n for n, line in enumerate(entry) if line.strip() and not line.lstrip().startswith("#"))
    return [*entry[:first], f"{' ' * indent}-{entry[first][indent + 1 :]}", *entry[first + 1 :]]


def _replaced(lines: list[str], node: yaml.Node, entries: dict[str, Any], indent: int, *, flow: bool) -> list[str]:
    """New lines for `node`, on one line if it was."""
    if not flow and getattr(node, "flow_style", False) and fits_a_line(entries):
        ((key, value),) = entries.items()
        text = f"{as_yaml(key).strip()}: {as_yaml(value, flow=True)}"
    else:
        text = as_yaml(entries, flow=flow and fits_a_line(entries))
    return _with_comment(_indented(text, indent), lines, node)


def _with_comment(entry: list[str], lines: list[str], node: yaml.Node) -> list[str]:
    """Carries over the comment that followed the old value on its line."""
    after = "".join(lines[node.end_mark.line : node.end_mark.line + 1])[node.end_mark.column :]
    if not _is_block(node) and node.end_mark.column and re.match(r"\s+#", after):
        return [entry[0].rstrip("\n") + after, *entry[1:]]
    return entry


def _indented(text: str, indent: int) -> list[str]:
    return [" " * indent + line if line != "\n" else line for line in text.splitlines(keepends=True)]


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _can_edit(node: yaml.Node, new: Any) -> bool:
    return _is_block(node) and bool(new) and isinstance(new, dict if isinstance(node, yaml.MappingNode) else list)


def _first_line(node: yaml.Node) -> int:
    child = node.value[0]
    return int((child[0] if isinstance(node, yaml.MappingNode) else child).start_mark.line)


def _end_line(lines: list[str], node: yaml.Node) -> int:
    """The line after the node's last, leaving out the comments and empty lines that follow it."""
    if _is_block(node):
        last = node.value[-1]
        return max(_end_line(lines, part) for part in (last if isinstance(last, tuple) else [last]))
    end = int(node.end_mark.line + bool(node.end_mark.column))
    while not lines[end - 1].strip():
        end -= 1
    return end
