"""Lets Spark split a delimited file by lines and cut each into the fields that Arrow would find."""

from __future__ import annotations

import re
from collections.abc import Sequence

from guzzle_connectors.formats.delimited_reader import Layout
from guzzle_magic.plugins.formats import NEEDS_OWN_READER, NativeRead
from guzzle_magic.sql.quoting import all_of, literal


def native_read(layout: Layout, lines_above: Sequence[str]) -> NativeRead | None:
    """`lines_above` are the header and any title. Spark's CSV source can neither skip nor count like we do."""
    # Those lines are known by their text, which in a single column could be a value's too.
    if layout.charset != "utf-8" or layout.needs_rewriting or (lines_above and len(layout.named) == 1):
        return None
    d, q = (f"\\x{ord(character):02x}" for character in (layout.delimiter, layout.quote or "\0"))
    # Java splits without a regex where the pattern is one plain or escaped character.
    cells = f"split(value, {literal(re.sub(r'[^A-Za-z0-9]', _escaped, layout.delimiter))}, -1)"
    if layout.quote:
        inside, bare = f"(?:[^{q}]++|{q}{q})*+", f"(?!{q})(?:[^{d}{q}]++|{q}(?!{q}))*+"
        field = f"{d}(?:{q}({inside}){q}|({bare}))"
        well_formed = rf"^(?:{field})++\z"
        line, quote = f"concat({literal(layout.delimiter)}, value)", literal(layout.quote)
        # One field to a line. A lambda over the fields would be interpreted for every line.
        fields = f"substring(regexp_replace({line}, {literal(field)}, '\\n$1$2'), 2)"
        cells = f"""CASE WHEN NOT contains(value, {quote}) THEN {cells}
                         WHEN {line} RLIKE {literal(well_formed)}
                              THEN split(replace({fields}, {literal(layout.quote * 2)}, {quote}), '\\n', -1)
                         ELSE raise_error('{NEEDS_OWN_READER}') END"""
    cells = f"CASE WHEN is_valid_utf8(value) THEN {cells} ELSE raise_error('{NEEDS_OWN_READER}') END"
    width = layout.named[-1] + 1
    nameless = [f"trim(cells[{index}]) = ''" for index in range(width) if index not in layout.named]
    no_surplus = f"size(cells) = {width} OR trim(concat_ws('', slice(cells, {width + 1}, size(cells)))) = ''"
    problem = f"""CASE WHEN size(cells) < {width} OR NOT ({no_surplus})
                            THEN concat('expected {width} fields, found ', size(cells))
                       WHEN NOT {all_of(nameless)} THEN 'a value stands in a column that has no header' END"""
    above = ", ".join(literal(line.rstrip("\r\n")) for line in lines_above) or "NULL"
    headers = [mark + lines_above[-1].rstrip("\r\n") for mark in ("", "\ufeff")] if layout.header else []
    is_above = f"(is_at_start AND value IN ({above})) OR value IN ({', '.join(map(literal, headers)) or 'NULL'})"
    is_blank = f"ascii(value) IN (0, 9, 32, {ord(layout.delimiter)}, {ord(layout.quote or ' ')}) AND value RLIKE "
    is_blank += literal(f"^(?:[\\s{d}]|{q}\\s*{q}(?!{q}))*+$")
    return NativeRead(
        "text",
        tuple(f"CASE WHEN problem IS NULL THEN nullif(cells[{index}], '') END" for index in layout.selected),
        steps=(("_metadata.file_block_start = 0 AS is_at_start", f"{cells} AS cells"), (f"{problem} AS problem",)),
        is_row=f"NOT coalesce({is_above}, false) AND NOT ({is_blank})",
        problem="problem",
        # Spark generates no code across a lambda. This one parts cutting from checking, which keeps each
        # method short enough for the JVM to compile.
        record="CASE WHEN problem IS NOT NULL THEN transform(array(value), line -> line)[0] END",
    )


def _escaped(character: re.Match[str]) -> str:
    return f"\\{character[0]}"
