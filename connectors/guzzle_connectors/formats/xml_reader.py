"""Streams an XML file's rows, and learns their shape on the way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from guzzle_connectors.extras import from_extra
from guzzle_connectors.formats.header_detection import MAX_COLUMNS
from guzzle_connectors.formats.xml_shapes import NameClash, Names, NotAnElement, XmlShape, local_name
from guzzle_connectors.spool import Spool
from guzzle_magic.errors import DataError, nearest
from guzzle_magic.plugins.formats import Batch, Expectations, OpenedFile, SourceFile, column_key
from guzzle_magic.sql.arrow import arrow_type
from guzzle_magic.sql.types import Column

BATCH_ROWS = 20_000
GROUP_ROWS = 200
DEEPEST = 50
_HAS_STRUCTURE = "boolean($rows/*/*) or boolean($rows/*/@*) or boolean($rows/text()[normalize-space()])"
_SCHEMA_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"


class XmlTags(NamedTuple):
    row_tag: str | None
    root_tag: str | None
    attribute_prefix: str
    value_tag: str


def read_files(files: Iterable[SourceFile], expected: Expectations, options: XmlTags) -> list[OpenedFile]:
    names, remaining, started = Names(expected), iter(files), list[SourceFile]()
    while True:
        shape = XmlShape(options.value_tag)
        try:
            readings = [_XmlFile(file, expected, options, shape, names) for file in started]
            for file in remaining:
                started.append(file)
                readings.append(_XmlFile(file, expected, options, shape, names))
            break
        except NameClash:
            continue
    if shape.has_text and not shape.fields:
        shape.inner(options.value_tag)
    for name, inner in shape.fields.items():
        inner.allow(expected.type_of(name))
    record = shape.type()

    def known_name(column: Column) -> Column:
        """An attribute `id` fills the column `id` where the job expects that one."""
        bare = column.name.removeprefix(options.attribute_prefix)
        is_expected = column_key(bare) in expected.columns and column_key(column.name) not in expected.columns
        return Column(bare, column.type) if is_expected and bare not in shape.fields else column

    schema = tuple(map(known_name, record.children))
    return [OpenedFile(reading.file, schema, partial(reading.batches, arrow_type(record))) for reading in readings]


class _XmlFile:
    def __init__(
        self, file: SourceFile, expected: Expectations, options: XmlTags, shape: XmlShape, names: Names
    ) -> None:
        self.file, self._expected, self._options = file, expected, options
        self._shape, self._name_of = shape, names
        rows = self._rows()
        self._chunks = Spool(map(self._chunk, iter(lambda: list(islice(rows, BATCH_ROWS)), [])))

    def batches(self, record: pa.DataType) -> Iterator[Batch]:
        for values, lines in self._chunks:
            # Later rows may have shown more of the shape.
            yield Batch((values if values.type == record else self._shape.array(values.to_pylist())).flatten(), lines)

    def _chunk(self, rows: list[tuple[int, Any]]) -> tuple[pa.Array, np.ndarray]:
        if len(self._shape.fields) > MAX_COLUMNS:
            raise DataError(f"The rows have more than {MAX_COLUMNS:,} different tags.", where=self.file.name)
        lines, values = zip(*rows, strict=True)
        return self._shape.array(values), np.array(lines)

    def _rows(self) -> Iterator[tuple[int, Any]]:
        etree, tag = from_extra("formats", "lxml.etree"), self._options.row_tag
        try:
            with self.file.open() as stream:
                events = etree.iterparse(
                    stream,
                    events=("end", "start-ns"),
                    tag=f"{{*}}{tag.rpartition(':')[2]}" if tag else None,
                    encoding=None if self._expected.charset == "utf-8" else self._expected.charset,
                    resolve_entities=False,
                    no_network=True,
                    remove_comments=True,
                    remove_pis=True,
                )
                elements, has_structure = self._rows_among(events), etree.XPath(_HAS_STRUCTURE)
                has_rows = False
                while group := list(islice(elements, GROUP_ROWS)):
                    yield from self._rows_of(group, is_flat=not has_structure(group[0], rows=group))
                    _forget(group)
                    has_rows = True
                if not has_rows:
                    self._refuse_other_tags(events.root)
        except etree.XMLSyntaxError as error:
            cure = "Correct it. If the file is not in the encoding that it declares, set source.properties.charset."
            raise DataError(
                f"This is not well-formed XML: {error.msg}.", where=self.file.name, line=error.lineno or 1, cure=cure
            ) from error
        except NotAnElement as error:
            raise _entity_error(self.file) from error
        except OSError as error:
            raise DataError(f"The file cannot be read: {error}", where=self.file.name) from error

    def _rows_among(self, events: Iterator[tuple[str, Any]]) -> Iterator[Any]:
        last_parent, holds_rows, first_tag = object(), False, None
        for event, element in events:
            if event == "start-ns":
                self._name_of.declare(*element)
                continue
            if (parent := element.getparent()) is not last_parent:
                last_parent, holds_rows = parent, self._holds_rows(parent, element.tag)
            if not holds_rows:
                continue
            if first_tag is None:
                first_tag = element.tag
                self._refuse_entities(element)
            elif element.tag != first_tag and not self._options.row_tag:
                what = f"Both <{local_name(first_tag)}> and <{local_name(element.tag)}> could be the rows."
                raise DataError(what, where=self.file.name, cure="Set row_tag in format_properties.")
            yield element

    def _rows_of(self, elements: list[Any], *, is_flat: bool) -> Iterator[tuple[int, Any]]:
        values = (is_flat and self._flat_values(elements)) or [self._value(e, self._shape, 1) for e in elements]
        return ((element.sourceline, value) for element, value in zip(elements, values, strict=True) if value)

    def _flat_values(self, elements: list[Any]) -> list[dict[str, Any]] | None:
        """A fast path for flat rows. None if they have a tag that the schema does not have yet."""
        name_of, fields = self._name_of, self._shape.fields
        rows = [{name_of[child.tag]: (child.text or "").strip() or None for child in row} for row in elements]
        if name_of.has_shared_names:
            return None
        expected = sum(map(len, elements))
        without_text = [name for name in set().union(*rows) if name not in fields or not fields[name].has_text]
        if any(name not in fields or any(row.get(name) for row in rows) for name in without_text):
            return None
        for row, element in zip(rows, elements, strict=True):
            if element.keys():
                row |= (attributes := self._attributes(element, self._shape))
                expected += len(attributes)
        return rows if sum(map(len, rows)) == expected else None

    def _attributes(self, element: Any, shape: XmlShape) -> dict[str, Any]:
        values = {}
        for key, value in element.items():
            if not key.startswith(_SCHEMA_INSTANCE):
                name = self._options.attribute_prefix + self._name_of[key]
                if key != (inner := shape.inner(name)).tag:
                    inner.tag = self._name_of.joining(inner.tag, key, are_siblings=name in values)
                values[name] = value or None
        return values

    def _holds_rows(self, parent: Any, tag: str) -> bool:
        row_tag, root_tag = self._options.row_tag, self._options.root_tag
        above = [] if parent is None else [local_name(element.tag) for element in (parent, *parent.iterancestors())]
        if row_tag:
            return local_name(tag) not in above and (not root_tag or root_tag in above)
        return above[:1] == [root_tag] if root_tag else len(above) == 1

    def _value(self, element: Any, shape: XmlShape, depth: int) -> Any:
        if depth > DEEPEST:
            what = f"Elements are nested more than {DEEPEST} deep."
            raise DataError(what, where=self.file.name, line=element.sourceline, cure="Check row_tag.")
        values, text = self._attributes(element, shape), element.text or ""
        for child in element:
            name = self._name_of[tag := child.tag]
            if tag != (inner := shape.inner(name)).tag:
                inner.tag = self._name_of.joining(inner.tag, tag, are_siblings=name in values)
            if len(child) or child.keys():
                value = self._value(child, inner, depth + 1)
            elif value := (child.text or "").strip() or None:
                inner.has_text = True
            if name not in values:
                values[name] = value
            elif isinstance(values[name], list):
                values[name].append(value)
            else:
                values[name], inner.repeats = [values[name], value], True
            text += child.tail or ""
        if text := text.strip():
            shape.has_text = True
            return values | {self._options.value_tag: text} if values else text
        return values or None

    def _refuse_entities(self, element: Any) -> None:
        declared = element.getroottree().docinfo.internalDTD
        if declared is not None and declared.entities():
            raise _entity_error(self.file)

    def _refuse_other_tags(self, root: Any) -> None:
        """A root without content is a day without rows. Anything more means that the tag is wrong."""
        tags = {local_name(element.tag) for element in root.iter("*")}
        for name in (self._options.row_tag, self._options.root_tag):
            if name and len(root) and name not in tags:
                raise DataError(f"There is no element <{name}>.", where=self.file.name, cure=nearest(name, tags))


def _forget(rows: list[Any]) -> None:
    """Frees the rows and what stands before them. The parser may still be adding to the last one's tail."""
    last_rows = {row.getparent(): row for row in rows}
    rows.clear()
    for parent, row in last_rows.items():
        row.clear(keep_tail=True)
        if parent is not None:
            del parent[: parent.index(row)]


def _entity_error(file: SourceFile) -> DataError:
    what = "The file uses entities of its own, which are never expanded."
    return DataError(what, where=file.name, cure="Export it with their text written out.")
