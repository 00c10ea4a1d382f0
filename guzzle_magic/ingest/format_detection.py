"""Finds each file's date and number formats. A file with ISO dates and decimal points is never examined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from guzzle_magic.errors import LoadRefused
from guzzle_magic.loading.rejects import RowOrigin
from guzzle_magic.loading.row_rules import RowRules, RulePlan
from guzzle_magic.loading.value_formats import Ambiguous, FileColumn, ValueShapes, decide, is_unusual, tally
from guzzle_magic.plugins.engines import RAW, Engine, FileInput, FileRead, Relation, fetch
from guzzle_magic.sql.conversions import STANDARD, ValueFormat

LARGE_FILE_BYTES = 4 * 2**20
HEAD_ROWS = 2000
_EXAMPLES = {"date_format": "dd/MM/yyyy", "timestamp_format": "dd/MM/yyyy HH:mm", "decimal_separator": "','"}

ValueFormats = Mapping[FileColumn, ValueFormat]


def detect_formats_from_heads(
    engine: Engine, files: Sequence[FileInput], rows: Relation, plan: RulePlan
) -> ValueFormats:
    """Guesses the formats from the first rows of each large file, which usually saves reading it twice."""
    guesses, types = {}, {column.name: column.type for column in plan.columns if column.type}
    for index, file in enumerate(files):
        if file.opened.file.size >= LARGE_FILE_BYTES:
            alone = engine.read(FileRead([file], rows.data, types, most_rows=HEAD_ROWS))
            rules = RowRules(engine, alone, plan)
            if rules.is_surely_standard:
                continue
            for (_, name), value_format in decide(_shapes(engine, rules), rules.parsed).items():
                if isinstance(value_format, ValueFormat):
                    guesses[index, name] = value_format
    return guesses


def redetect_formats(
    engine: Engine, rules: RowRules, invalid: Relation | None, origins: Sequence[RowOrigin], used: ValueFormats
) -> ValueFormats:
    """Detects the formats from all rows, if the invalid rows suggest that `used` were wrong.

    Otherwise returns `used`.
    """
    if invalid is None or not rules.parsed:
        return used
    texts = {c.name: f"get({RAW.name}, {len(rules.source_columns) + n})" for n, c in enumerate(rules.parsed)}
    # Any date or number has a digit, and looking for one is far quicker than counting shapes.
    has_digits = f"SELECT 1 FROM {invalid} WHERE concat_ws('', {', '.join(texts.values())}) RLIKE '[0-9]' LIMIT 1"
    if all(value_format == STANDARD for value_format in used.values()) and not fetch(engine, has_digits):
        return used
    columns = {column.name: column for column in rules.parsed}
    doubts = (
        used.get(place, STANDARD) != STANDARD or is_unusual(shape, columns[place[1]])
        for place, shapes in tally(engine, invalid.name, texts).items()
        for shape in shapes
    )
    if not any(doubts):
        return used
    formats = {}
    for (file, name), value_format in decide(_shapes(engine, rules), rules.parsed).items():
        if isinstance(value_format, Ambiguous):
            what, cure = ambiguity_message(name, value_format)
            raise LoadRefused(what, where=origins[file].name, cure=cure)
        formats[file, name] = value_format
    is_same = all(formats.get(place, STANDARD) == used.get(place, STANDARD) for place in {*formats, *used})
    return used if is_same else formats


def ambiguity_message(name: str, found: Ambiguous) -> tuple[str, str]:
    return (
        f"In the column '{name}', '{found.example}' {found.doubt}.",
        f"Set {found.option} in format_properties, for example to {_EXAMPLES[found.option]}.",
    )


def _shapes(engine: Engine, rules: RowRules) -> ValueShapes:
    texts = {column.name: rules.input_of(column.name) for column in rules.parsed}
    return tally(engine, rules.inputs.name, texts) if texts else {}
