"""`export excel`: what each cell of a job's sheet holds."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from guzzle_magic.authoring.excel.job_keys import KEYS, LISTS, MARKED_KEYS, SCRIPT_KEYS, leaves, put
from guzzle_magic.authoring.excel.labels import Configuration
from guzzle_magic.authoring.excel.layout import CLAUSES
from guzzle_magic.authoring.excel.workbook import JobSheet, LookupRows, workbook_of
from guzzle_magic.config.code_files import is_code
from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import KeyPath, ReadContext
from guzzle_magic.config.parameters import REFERENCE
from guzzle_magic.config.validation import NeedsParameters
from guzzle_magic.config.yaml_writer import as_yaml
from guzzle_magic.display.results import Message
from guzzle_magic.errors import UsageError, counted
from guzzle_magic.jobs.job_files import job_document, job_type_of, read_job
from guzzle_magic.sql.lexing import regions
from guzzle_magic.sql.quoting import escape
from guzzle_magic.storage.atomic_writes import write_files

_CLAUSE = re.compile(
    r"""(?<![.\w])(?: (?P<from_>from) | (?P<where>where) | (?P<group_by>group\s+by) | (?P<having>having)
      | (?P<order_by>order\s+by)
      | (?=(?P<join>(?:(?:natural|left|right|full|inner|cross|outer|semi|anti)\s+)*join\b))\w+
      )\b""",
    re.VERBOSE | re.IGNORECASE,
)
_NOT_PLAIN = re.compile(
    r"\b(union|except|intersect|minus|distinct|limit|qualify|window|(sort|cluster|distribute)\s+by)\b", re.I
)
_NAME = r"(?:\w+|`[^`]+`)"
_TEMPLATE_COLUMNS = {
    "created_at": "w_created_ts",
    "refreshed_at": "w_refresh_ts",
    "is_current": "w_current_record_flag",
    "valid_from": "w_eff_start_date_ts",
    "valid_to": "w_eff_end_date_ts",
    "row_key": "w_sequence_key",
    "version": "w_version_key",
}


def export_template(path: Path, configuration: Configuration) -> Message:
    columns = [{"name": name, "framework_column": kind} for name, kind in _TEMPLATE_COLUMNS.items()]
    blank = JobSheet("new_job", {"job_type": ["processing"]}, [])
    write_files({path: workbook_of([blank], {"additional_columns": columns}, configuration)})
    return Message(f"Wrote {path}. Copy its first sheet for each job, and name the sheet after the job.")


def export_jobs(path: Path, configuration: Configuration, home: Home, names: Sequence[str]) -> Message:
    documents = {name: job_document(home, name) for name in names or home.files(Folder.JOB)}
    others = [
        name for name, document in documents.items() if job_type_of(document) != "processing" or is_code(document)
    ]
    if (names and others) or len(others) == len(documents):
        what = f"'{others[0]}' is not a processing job in YAML." if names else "The home has no processing job."
        raise UsageError(what, cure="Only those have mappings. For a blank workbook, add --template.")
    lookups: LookupRows = defaultdict(list)
    sheets = [
        _Exporter(doc, configuration, lookups).sheet(name) for name, doc in documents.items() if name not in others
    ]
    write_files({path: workbook_of(sheets, lookups, configuration)})
    return Message(f"Wrote {counted(len(sheets), 'job')} to {path}.")


class _Exporter:
    """Fills a sheet from the job's unrendered file, so that parameters and secrets stay references."""

    def __init__(self, document: Section, configuration: Configuration, lookups: LookupRows) -> None:
        with suppress(NeedsParameters):
            read_job(document, ReadContext())
        self._configuration, self._lookups = configuration, lookups
        self._remaining = dict(leaves(document))
        for path in (("version",), ("job",), ("job", "type")):
            self._remaining.pop(path, None)
        if (incremental := self._remaining.pop(("target", "incremental"), None)) is not None:
            self._remaining["source", "incremental"] = incremental

    def sheet(self, name: str) -> JobSheet:
        fields = {"job_type": ["processing"]}
        for field, path in KEYS.items():
            fields[field] = [self._joined(self._take(path))] if field in LISTS else self._take(path)
        fields["operation"] = fields["operation"] or ["append"]
        fields |= {field: self._take(path) for field, path in SCRIPT_KEYS.items()}
        fields |= {field: [self._keys(field, entries)] for field, entries in self._lookup_entries()}
        table, sql, fields["filter"] = (self._take(("source", "properties", key)) for key in ("table", "sql", "filter"))
        # A job's filter applies to the query's result. A sheet means that only when it holds the whole SQL.
        pieces = split_query(sql[0]) if sql and not fields["filter"] else None
        fields |= pieces.clauses if pieces else {"sql_query": sql}
        fields["s_table"] = [] if sql else table
        mappings = self._marked(pieces.mappings if pieces else [])
        others: dict[str, Any] = {}
        for path, value in self._remaining.items():
            put(others, path, value)
        fields["other_settings"] = [as_yaml(others).strip()] if others else []
        return JobSheet(name, fields, mappings)

    def _take(self, path: KeyPath) -> list[Any]:
        value = self._remaining.pop(path, [])
        return value if isinstance(value, list) else [value]

    def _joined(self, items: Sequence[object]) -> str:
        return self._configuration.general.value_delimiter.join(map(str, items))

    def _marked(self, mappings: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
        rows = {target.lower(): {"source_column": source, "target_column": target} for source, target in mappings}
        for mark, path in MARKED_KEYS.items():
            # No mark can say that a list is empty, so such a list stays among the other settings.
            for name in self._take(path) if self._remaining.get(path) else ():
                row = rows.setdefault(name.lower(), {"target_column": name})
                marks = [row.get("column_type"), getattr(self._configuration.column_type, mark)]
                row["column_type"] = self._joined(list(filter(None, marks)))
        return list(rows.values())

    def _lookup_entries(self) -> Iterator[tuple[str, list[dict[str, str]]]]:
        # A sheet's values are SQL, while those under `target` are literals.
        literals = self._take(("target", "additional_columns"))
        as_sql = [entry | {"value": _literal(entry["value"])} if "value" in entry else entry for entry in literals]
        yield "additional_columns", [*self._take(("source", "additional_columns")), *as_sql]
        yield "truncate_partition_columns", self._take(("target", "truncate_partition_columns"))

    def _keys(self, field: str, entries: Sequence[dict[str, str]]) -> str:
        rows = self._lookups[field]
        rows += (entry for entry in entries if entry not in rows)
        return self._joined([rows.index(entry) + 1 for entry in entries])


def _literal(template: str) -> str:
    parts, position = [], 0
    for match in REFERENCE.finditer(template):
        if match[0] != "\\\\":
            parts += [escape(template[position : match.start()]), match[0]]
            position = match.end()
    return f"'{''.join(parts)}{escape(template[position:])}'"


@dataclass(frozen=True)
class QueryParts:
    mappings: list[tuple[str, str]]
    """Each expression with the column that it fills."""
    clauses: dict[str, list[str]]


def split_query(sql: str) -> QueryParts | None:
    """Splits a query into a sheet's rows. Returns None if a sheet cannot express it."""
    sql = sql.strip().rstrip(";")
    outline = _outline(sql)
    if outline is None or not re.match(r"select\b", outline, re.IGNORECASE) or _NOT_PLAIN.search(outline):
        return None
    starts: list[tuple[str, int, int]] = []
    for match in _CLAUSE.finditer(outline):
        if not starts or match.start() >= starts[-1][2]:
            starts.append((str(match.lastgroup), *match.span(str(match.lastgroup))))
    names = [name for name, _, _ in starts]
    if names[:1] != ["from_"] or names != sorted(names, key=CLAUSES.index):
        return None
    clauses: dict[str, list[str]] = {}
    for (name, start, keyword_end), (_, end, _) in pairwise([*starts, ("", len(sql), 0)]):
        clauses.setdefault(name, []).append(sql[start if name == "join" else keyword_end : end].strip())
    cuts = [len("select") - 1, *(m.start() for m in re.finditer(",", outline[: starts[0][1]])), starts[0][1]]
    mappings = [_mapping(sql[start + 1 : end].strip()) for start, end in pairwise(cuts)]
    named = list(filter(None, mappings))
    return QueryParts(named, clauses) if len({name.lower() for _, name in named}) == len(mappings) else None


def _mapping(item: str) -> tuple[str, str] | None:
    if match := re.fullmatch(rf"(.+?)\s+as\s+({_NAME})", item, re.IGNORECASE | re.DOTALL):
        return match[1], match[2].strip("`")
    match = re.fullmatch(rf"(?:{_NAME}\.)*((?!\d){_NAME})", item)
    return (item, match[1].strip("`")) if match else None


def _outline(sql: str) -> str | None:
    """The SQL with quoted and parenthesized text blanked out. None if it has comments, which no cell can hold."""
    parts = list(regions(sql))
    if any(kind == "comment" for kind, _ in parts):
        return None
    code = "".join(text if kind == "code" else "?" * len(text) for kind, text in parts)
    outline, depth = [], 0
    for character in REFERENCE.sub(lambda match: "?" * len(match[0]), code):
        depth += character == "("
        outline.append("?" if depth else character)
        depth -= character == ")"
    return "".join(outline)
