"""Cuts a JSON file into records, each a line of text, a few megabytes at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from sys import float_info

import duckdb
import numpy as np
import pyarrow as pa

from guzzle_connectors.formats.json_arrow import array_objects, line_bytes
from guzzle_connectors.formats.text import cut_at, open_text, read_chunks
from guzzle_magic.errors import DataError
from guzzle_magic.plugins.formats import Expectations, SourceFile, path_steps
from guzzle_magic.sql.arrow import ArrowStream, from_numpy
from guzzle_magic.sql.duckdb_quoting import string

MAX_DOCUMENT_CHARACTERS = 500_000_000
DEEPEST = 50
BATCH_RECORDS = 50_000
CACHED_BYTES = 2**17
HAS_LONG_NUMBERS = b"has long numbers"
"""In the metadata of a chunk that may have sixteen digits in a row."""
SIDE_BY_SIDE = r"\}[ \t]*\{"
_IS_SIGN, _ENDS_NUMBER = (np.isin(np.arange(256), list(marks)) for marks in (b"+-", b",]} \t\r\n"))
_SPACE = re.compile(r"[ \t\r\n]*")
_ALL_BUT_BRACKETS = r'(?:"(?:[^"\\]|\\.)*"|[^"\[\]{}])+'


@dataclass(frozen=True)
class JsonRecords:
    file: SourceFile
    expected: Expectations
    is_document: bool
    root_path: str | None = None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """Each record's `text`, which ends in a line feed, and its `position`."""
        first = 1
        for texts in [self._document()] if self.is_document else read_chunks(self.file, self.expected.charset):
            if not self.is_document:
                texts = _one_object_a_line(texts)
            data = line_bytes(texts)[0]
            if (has_long_numbers := _has_sixteen_digits(data)) or _has_long_exponent(data):
                texts = self._with_exact_numbers(texts)
            if self.is_document or self.root_path:
                texts = self._elements(texts)
            notes = {HAS_LONG_NUMBERS: b""} if has_long_numbers else None
            for start in range(0, len(texts), BATCH_RECORDS):
                part = texts.slice(start, BATCH_RECORDS)
                positions = from_numpy(np.arange(first, first := first + len(part)))
                yield pa.RecordBatch.from_arrays([part, positions], ["text", "position"], metadata=notes)

    def query(self, sql: str, records: pa.RecordBatch) -> pa.Table:
        parts = pa.Table.from_batches([records]).to_batches(4096)
        with _database().cursor() as cursor:
            cursor.register("records", ArrowStream(records.schema, lambda: iter(parts)))
            try:
                return cursor.sql(sql).to_arrow_table()
            except duckdb.Error as error:
                what = f"The JSON cannot be read: {str(error).splitlines()[0]}"
                raise DataError(what, where=self.file.name) from error

    def _each(self, expression: str, texts: pa.Array) -> pa.Array:
        records = pa.RecordBatch.from_arrays([texts], ["text"])
        return self.query(f"SELECT {expression} FROM records", records)[0].combine_chunks()

    def _document(self) -> pa.Array:
        with open_text(self.file, self.expected.charset) as stream:
            text = stream.read(MAX_DOCUMENT_CHARACTERS + 1)
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise DataError(
                "The document is larger than 500 MB.", where=self.file.name, cure="Write one object per line."
            )
        data = text.encode()
        return cut_at(data, np.array([len(data)]))

    def _elements(self, documents: pa.Array) -> pa.Array:
        """The records at the root path. A line that is no JSON is passed on, to be reported."""
        is_single = self.is_document and len(documents) == 1
        is_whole = is_single and not self.root_path and self._each("json_valid(text)", documents)[0].as_py()
        if is_whole and (objects := array_objects(line_bytes(documents)[0].tobytes())):
            return objects
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{json.dumps(step, ensure_ascii=False)}"
            for step in path_steps(self.root_path or "")
        )
        path = "$" + "".join(steps)
        # Each function parses the text again, so an array with elements, the usual case, takes only one.
        records = pa.RecordBatch.from_arrays([documents], ["text"])
        found = self.query(
            f"""WITH arrays AS MATERIALIZED (
                    SELECT text, try(json_extract(text, {string(path + "[*]")})) AS items FROM records)
                SELECT unnest(CASE WHEN items IS NULL THEN [{"NULL" if self.is_document else "text"}]
                                   WHEN len(items) > 0 THEN items::VARCHAR[]
                                   WHEN json_type(text, {string(path)}) IN ('ARRAY', 'NULL') THEN []
                                   ELSE [json_extract(text, {string(path)})::VARCHAR] END) || chr(10)
                FROM arrays""",
            records,
        )[0].combine_chunks()
        if found.null_count and is_single and not self._each("json_valid(text)", documents)[0].as_py():
            return self._elements(self._with_exact_numbers(self._several_documents(documents[0].as_py())))
        if found.null_count:
            what = f"A document has nothing at '{self.root_path}'."
            raise DataError(what, where=self.file.name, cure="Check root_path.")
        return found

    def refuse_deep_nesting(self, texts: pa.Array) -> None:
        data, bounds = line_bytes(texts)
        # Brackets differ from braces by one bit.
        folded = data | 0x20
        if np.diff(np.flatnonzero(folded == ord("{")).searchsorted(bounds)).max() <= DEEPEST:
            return
        bare = self._each(f"regexp_replace(text, {string(_ALL_BUT_BRACKETS)}, '', 'g')", texts)
        marks, bounds = line_bytes(bare)
        depths = np.concatenate([[0], np.where(marks | 0x20 == ord("{"), 1, -1).cumsum()])
        if (depths[1:] - depths[bounds[:-1]].repeat(np.diff(bounds))).max(initial=0) > DEEPEST:
            what = f"Values are nested more than {DEEPEST} deep."
            raise DataError(what, where=self.file.name, cure="Check that the file is meant to be data.")

    def _several_documents(self, text: str) -> pa.Array:
        """For a text that is not one valid document. `jq` writes one after another."""
        try:
            if len(values := _values_in(text)) > 1:
                return pa.array(values, pa.string())
        except json.JSONDecodeError as error:
            raise DataError(
                f"This is not valid JSON: {error.msg}.", where=self.file.name, line=error.lineno, cure="Correct it."
            ) from error
        except RecursionError:
            pass
        raise DataError("This is not valid JSON.", where=self.file.name)

    def _with_exact_numbers(self, texts: pa.Array) -> pa.Array:
        """Quotes the rare numbers that neither a bigint nor a double can hold, so that no digit is lost."""
        import pyarrow.compute as pc

        wants_digits = any(type_ and type_.precision > 15 for type_ in self.expected.columns.values())
        most_digits = 15 if wants_digits else 17
        # Up to 18 digits without a point are a bigint.
        fraction = "|".join(rf"\d{{{n}}}\.\d{{{most_digits - n}}}" for n in range(most_digits))
        digits = rf"0\.0*[1-9]\d{{{most_digits}}}|[1-9]({fraction}|\d{{{most_digits},}}[.eE]|\d{{18}})"
        digits += r"|0\.0{200}|[\d.]+[eE][+-]?\d{3}"  # These may overflow, or underflow to zero.
        is_long = pc.match_substring_regex(texts, rf"[:,\[]\s*-?({digits})")
        if not pc.any(is_long).as_py():
            return texts
        exact = [_exact(text, most_digits) for text in texts.filter(is_long).to_pylist()]
        return pc.replace_with_mask(texts, is_long, pa.array(exact, pa.string()))


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # Its own database: the engine's threads are waiting for these batches.
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def _one_object_a_line(lines: pa.Array) -> pa.Array:
    """Streaming services, and `cat` of files without a last line feed, write objects side by side."""
    data = line_bytes(lines)[0]
    after_braces = data[np.flatnonzero(data[:-1] == ord("}")) + 1]
    if not ((after_braces == ord("{")) | (after_braces == ord(" ")) | (after_braces == ord("\t"))).any():
        return lines
    import pyarrow.compute as pc

    is_shared = pc.match_substring_regex(lines, SIDE_BY_SIDE)
    if not pc.any(is_shared).as_py():
        return lines
    separated: list[str] = []
    for line, may_hold_several in zip(lines.to_pylist(), is_shared.to_pylist(), strict=True):
        try:
            separated += _values_in(line) if may_hold_several else [line]
        except (ValueError, RecursionError):  # It becomes an invalid row.
            separated.append(line)
    return pa.array(separated, pa.string())


def _values_in(text: str) -> list[str]:
    """The text of each JSON value, followed by a line feed."""
    decoder, values, end = json.JSONDecoder(parse_int=str), [], 0
    while (gap := _SPACE.match(text, end)) and gap.end() < len(text):
        end = decoder.raw_decode(text, gap.end())[1]
        values.append(f"{text[gap.end() : end]}\n")
    return values


def _has_sixteen_digits(data: np.ndarray) -> bool:
    """Whether sixteen digits, points or slashes follow each other. Ten times as fast as a regular expression."""
    for start in range(0, len(data), CACHED_BYTES):
        starts_run = data[start : start + CACHED_BYTES + 16] - ord(".") <= ord("9") - ord(".")
        # Any such run holds three aligned words of four digits, which are quicker to look for.
        words = starts_run[: len(starts_run) // 4 * 4].view(np.uint32) == 0x01010101
        if (words[:-2] & words[1:-1] & words[2:]).any():
            for length in (1, 2, 4, 8):
                starts_run = starts_run[:-length] & starts_run[length:]
            if starts_run.any():
                return True
    return False


def _has_long_exponent(data: np.ndarray) -> bool:
    """Whether a number ends in an exponent of three digits or more. Hexadecimal text, such as "3e456", does not."""
    for start in range(0, len(data), CACHED_BYTES):
        block = data[start : start + CACHED_BYTES + 20]
        ends = np.flatnonzero((block[:-1] - ord("0") <= 9) & (block[1:] | 0x20 == ord("e"))) + 2
        ends += _IS_SIGN[block.take(ends, mode="clip")]
        for digits in range(16):
            if not len(following := block.take(ends, mode="clip")):
                break
            if digits >= 3 and _ENDS_NUMBER[following].any():
                return True
            ends = ends[following - ord("0") <= 9] + 1
    return False


def _exact(text: str, most_digits: int) -> str:
    def fits_double(number: str) -> bool:
        if float_info.min <= abs(value := float(number)) <= float_info.max:
            return len(Decimal(number).as_tuple().digits) <= most_digits or Decimal(repr(value)) == Decimal(number)
        return not number.lower().partition("e")[0].strip("-0.")  # Outside a double's range, only a true zero fits.

    try:
        value = json.loads(
            text,
            parse_int=lambda n: int(n) if len(n) < 21 and -(2**63) <= int(n) < 2**63 else n,
            parse_float=lambda n: float(n) if fits_double(n) else n,
        )
    except (ValueError, RecursionError):
        return text
    return f"{json.dumps(value)}\n"
