"""BigQuery and Cloud Storage on loopback, with the behaviour that Google documents and the emulators lack.

A job is one atomic change, its id can be used once, and a load takes 10,000 URIs. Errors name the guilty file,
but only the first few. Generation preconditions hold. Queries run in DuckDB, translated by sqlglot.
"""

import base64
import csv
import io
import json
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from copy import deepcopy
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import duckdb
import google_crc32c
import pyarrow as pa
import sqlglot
from sqlglot import exp

PROJECT, BUCKET, LOCATION = "my-project", "my_project_bqtail", "EU"
MOST_URIS, MOST_ERRORS = 10_000, 2
PARTITION = "_partition"
_TYPES = {"INTEGER": (int, pa.int64()), "FLOAT": (float, pa.float64()), "STRING": (str, pa.string())}
_TYPES["TIMESTAMP"] = (str, pa.string())


class Refused(Exception):
    def __init__(self, status, reason, message, errors=()):
        self.status, self.error, self.errors = status, {"reason": reason, "message": message}, list(errors)


class Cloud:
    def __init__(self):
        self.objects, self.tables, self.jobs = {}, {}, {}
        self.datasets, self.buckets = {"shop": LOCATION}, {BUCKET, "landing"}
        self.before_job = lambda job_id, configuration: None
        """May raise Refused, which fails the job."""
        self.after_job = lambda job_id, configuration: None
        """May raise Refused, which loses the answer."""
        self.conflicts = Counter()
        self.running_loads = Counter()
        """By project, those of other loaders."""
        self.lock = threading.RLock()

    def put(self, url, content):
        content, now = content.encode() if isinstance(content, str) else content, time.time_ns() // 1000
        bucket, _, name = url.removeprefix("gs://").partition("/")
        created = datetime.fromtimestamp(now / 1e6, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        checksum = base64.b64encode(google_crc32c.value(content).to_bytes(4, "big")).decode()
        facts = {"bucket": bucket, "name": name, "size": str(len(content)), "generation": str(now), "crc32c": checksum}
        self.objects[url] = content, facts | {"timeCreated": created, "updated": created}
        return self.objects[url][1]

    def create(self, name, definition=None, /, **columns):
        dataset, table = name.split(".")
        resource = {"schema": {"fields": [{"name": n, "type": t, "mode": "NULLABLE"} for n, t in columns.items()]}}
        reference = {"projectId": PROJECT, "datasetId": dataset, "tableId": table}
        resource |= {**(definition or {}), "tableReference": reference, "creationTime": str(int(time.time() * 1000))}
        self.tables[name] = {"resource": resource, "rows": []}
        return resource

    def columns(self, name):
        return {field["name"]: field["type"] for field in self.tables[name]["resource"]["schema"]["fields"]}

    def rows(self, name, *columns):
        found = (tuple(map(row.get, columns or self.columns(name))) for row in self.tables[name]["rows"])
        return sorted(found, key=lambda row: [(value is not None, value) for value in row])

    def done(self, kind):
        jobs = (job for job in self.jobs.values() if "errorResult" not in job["status"])
        return [job["configuration"][kind] for job in jobs if kind in job["configuration"]]

    def answer(self, method, path, query, body):
        if found := re.fullmatch(r"(?:/upload|/download)?/storage/v1/b/([^/]+)/o(?:/(.+))?", path):
            return self._storage(method, found[1], found[2], query, body)
        if path.startswith("/upload/bigquery/"):
            job, content = _multipart(body)
            self.put(job["configuration"]["load"].setdefault("sourceUris", ["gs://upload/data"])[0], content)
            return self._insert_job(job)
        parts, resource = unquote(path).split("/")[5:], json.loads(body or "null")
        match method, parts:
            case "POST", ["jobs"]:
                return self._insert_job(resource)
            case "GET", ["jobs"]:
                project = path.split("/")[4]
                load = {"jobReference": {"projectId": project, "jobId": "other"}, "configuration": {"load": {}}}
                return {"jobs": [load] * (self.running_loads[project] * (query["stateFilter"] == "running"))}
            case "POST", ["queries"]:
                return _as_result(*self._select(sqlglot.parse_one(resource["query"], "bigquery")))
            case "GET", ["datasets", dataset, "tables", table, *data] if table.endswith("$__PARTITIONS_SUMMARY__"):
                rows = self._table(f"{dataset}.{table.partition('$')[0]}")["rows"]
                ids = [{"partition_id": id_} for id_ in {row.get(PARTITION, "__NULL__") for row in rows}]
                reference = {"projectId": PROJECT, "datasetId": dataset, "tableId": table}
                return _as_result(ids if data else [], {"partition_id": "STRING"}) | {"tableReference": reference}
            case "GET", ["jobs", job_id] if job_id in self.jobs and query.get("location") == LOCATION:
                return self.jobs[job_id]
            case "POST", ["datasets"]:
                self.datasets[resource["datasetReference"]["datasetId"]] = resource["location"]
                return resource
            case "GET", ["datasets", name] if name in self.datasets:
                return {"datasetReference": {"projectId": PROJECT, "datasetId": name}, "location": self.datasets[name]}
            case "POST", ["datasets", dataset, "tables"] if dataset in self.datasets:
                if (name := _name(resource["tableReference"])) in self.tables:
                    raise Refused(409, "duplicate", f"Already Exists: Table {name}")
                return self.create(name, resource)
            case _, ["datasets", dataset, "tables", table] if (name := f"{dataset}.{table}") in self.tables:
                stored = (self.tables.pop if method == "DELETE" else self.tables.get)(name)["resource"]
                stored |= resource or {}
                return stored
        raise Refused(404, "notFound", f"Not found: {'/'.join(parts)}")

    def _storage(self, method, bucket, name, query, body):
        if bucket not in self.buckets:
            raise Refused(404, "notFound", "The specified bucket does not exist.")
        if method == "POST" and name is None:
            facts, content = _multipart(body)
            return self.put(f"gs://{bucket}/{facts['name']}", content)
        if name is None:
            start, prefix = int(query.get("pageToken", 0)), f"gs://{bucket}/{query.get('prefix', '')}"
            urls = sorted(url for url in self.objects if url.startswith(prefix))
            more = {"nextPageToken": str(start + 1000)} if start + 1000 < len(urls) else {}
            return {"items": [self.objects[url][1] for url in urls[start : start + 1000]], **more}
        name, _, copy = name.partition("/rewriteTo/b/")
        if (url := f"gs://{bucket}/{unquote(name)}") not in self.objects:
            raise Refused(404, "notFound", f"No such object: {url}")
        content, facts = self.objects[url]
        if query.get("ifGenerationMatch", query.get("ifSourceGenerationMatch")) not in (None, facts["generation"]):
            raise Refused(412, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
        if copy:
            made = self.put(f"gs://{unquote(copy.replace('/o/', '/', 1))}", content)
            return {"done": True, "totalBytesRewritten": made["size"], "objectSize": made["size"], "resource": made}
        if method == "DELETE":
            del self.objects[url]
        return content if query.get("alt") == "media" else facts

    def _insert_job(self, job):
        job_id, configuration = job["jobReference"]["jobId"], job["configuration"]
        assert re.fullmatch(r"[\w-]{1,1024}", job_id, re.ASCII) and job["jobReference"]["location"] == LOCATION
        if job_id in self.jobs:
            self.conflicts[job_id] += 1
            raise Refused(409, "duplicate", f"Already Exists: Job {PROJECT}:{LOCATION}.{job_id}")
        kind = next(kind for kind in ("load", "copy", "query", "extract") if kind in configuration)
        status, statistics = {"state": "DONE"}, {}
        try:
            self.before_job(job_id, configuration)
            statistics = {"startTime": time.time() * 1000 + 1}
            statistics[kind] = getattr(self, f"_{kind}")(configuration[kind])
        except Refused as refusal:
            status |= {"errorResult": refusal.error, "errors": [refusal.error, *refusal.errors]}
        self.jobs[job_id] = job | {"status": status, "statistics": statistics | {"endTime": time.time() * 1000 + 1}}
        self.after_job(job_id, configuration)
        return job | {"status": {"state": "RUNNING"}}

    def _load(self, load):
        if len(uris := load["sourceUris"]) > MOST_URIS:
            raise Refused(400, "invalid", f"Too many sources provided: {len(uris)}. Limit is {MOST_URIS}.")
        name = _name(load["destinationTable"]).partition("$")[0]
        columns = {field["name"]: field["type"] for field in load.get("schema", {}).get("fields", ())}
        columns = columns or (self.columns(name) if name in self.tables else {})
        may_add = load.get("autodetect") and (
            not columns or "ALLOW_FIELD_ADDITION" in load.get("schemaUpdateOptions", ())
        )
        rows, errors = [], []
        for uri in uris:
            if uri not in self.objects:
                raise Refused(404, "notFound", f"Not found: URI {uri.replace('gs://', '/bigstore/')}")
            try:
                rows += [_typed(row, columns, may_add) for row in _records(self.objects[uri][0], load, columns)]
            except ValueError as error:
                message = f"Error while reading data, error message: {error} File: {uri}"
                errors.append({"reason": "invalid", "message": message, "location": uri})
        if errors:
            raise Refused(400, "invalid", "Error while reading data: too many errors.", errors[:MOST_ERRORS])
        return {"outputRows": self._write(load, rows, columns, "WRITE_APPEND")}

    def _copy(self, copy):
        name, _, partition = _name(copy["sourceTables"][0]).partition("$")
        rows = [row for row in self._table(name)["rows"] if not partition or row.get(PARTITION) == partition]
        return {"copiedRows": self._write(copy, deepcopy(rows), self.columns(name), "WRITE_EMPTY")}

    def _extract(self, extract):
        assert extract["destinationFormat"] == "NEWLINE_DELIMITED_JSON"
        rows = self._table(_name(extract["sourceTable"]))["rows"]
        self.put(extract["destinationUris"][0], "".join(f"{json.dumps(row)}\n" for row in rows))

    def _select(self, select):
        with duckdb.connect() as database:
            for table in list(select.find_all(exp.Table)):
                stored = self._table(name := f"{table.db}.{table.name}")
                schema = pa.schema({column: _TYPES[type_][1] for column, type_ in self.columns(name).items()})
                database.register(alias := name.replace(".", "_"), pa.Table.from_pylist(stored["rows"], schema))
                table.replace(exp.table_(alias, alias=table.alias or table.name))
            try:
                result = database.sql(select.sql("duckdb")).to_arrow_table()
            except duckdb.Error as error:
                raise Refused(400, "invalidQuery", str(error)) from None
        kinds = {pa.types.is_integer: "INTEGER", pa.types.is_floating: "FLOAT", pa.types.is_timestamp: "TIMESTAMP"}
        columns = {f.name: next((kind for is_, kind in kinds.items() if is_(f.type)), "STRING") for f in result.schema}
        return [_typed(row, columns) for row in result.to_pylist()], columns

    def _query(self, query):
        tree = sqlglot.parse_one(query["query"], "bigquery")
        rows, columns = self._select(tree.expression if isinstance(tree, exp.Insert) else tree)
        if isinstance(tree, exp.Insert):
            table = tree.this.this
            self._table(f"{table.db}.{table.name}")
            assert [column.name for column in tree.this.expressions] == list(columns)
            into = {"destinationTable": {"datasetId": table.db, "tableId": table.name}}
            return {"numDmlAffectedRows": self._write(into, rows, columns, "WRITE_APPEND")}
        if "destinationTable" in query:
            return {"queryPlan": [{"recordsWritten": self._write(query, rows, columns, "WRITE_EMPTY")}]}
        return {}

    def _write(self, job, rows, columns, usual):
        name, _, partition = _name(job["destinationTable"]).partition("$")
        disposition, known = job.get("writeDisposition", usual), self.columns(name) if name in self.tables else columns
        if name.split(".")[0] not in self.datasets:
            raise Refused(404, "notFound", f"Not found: Dataset {name.split('.')[0]}")
        if partition and "timePartitioning" not in (self.tables[name]["resource"] if name in self.tables else job):
            raise Refused(400, "invalid", "Partitioning specification must be provided to write to a partition.")
        replaces_all = disposition == "WRITE_TRUNCATE" and not partition
        if replaces_all and job.get("schemaUpdateOptions"):
            raise Refused(400, "invalid", "Schema update options need WRITE_APPEND, or a partition.")
        may_add = replaces_all or "ALLOW_FIELD_ADDITION" in job.get("schemaUpdateOptions", ())
        if any(known.get(column, type_ if may_add else None) != type_ for column, type_ in columns.items()):
            raise Refused(400, "invalid", f"Provided Schema does not match Table {name}.")
        if name not in self.tables:
            self.create(name, {key: job[key] for key in ("timePartitioning",) if key in job})
        table = self.tables[name]
        if disposition == "WRITE_EMPTY" and table["rows"]:
            raise Refused(409, "duplicate", f"Already Exists: Table {name}")
        if disposition == "WRITE_TRUNCATE":
            table["rows"] = [row for row in table["rows"] if partition and row.get(PARTITION) != partition]
        fields = (columns if replaces_all else known | columns).items()
        table["resource"]["schema"] = {"fields": [{"name": n, "type": t, "mode": "NULLABLE"} for n, t in fields]}
        table["rows"] += [row | {PARTITION: partition} if partition else row for row in rows]
        return str(len(rows))

    def _table(self, name):
        if name not in self.tables:
            raise Refused(404, "notFound", f"Not found: Table {name}")
        return self.tables[name]


def _name(reference):
    return f"{reference['datasetId']}.{reference['tableId']}"


def _as_result(rows, columns):
    schema = {"fields": [{"name": name, "type": type_} for name, type_ in columns.items()]}
    cells = [{"f": [{"v": row[name]} for name in columns]} for row in rows]
    return {"jobComplete": True, "schema": schema, "rows": cells, "totalRows": str(len(rows))}


def _multipart(body):
    _, facts, content, _ = body.split(body.partition(b"\r\n")[0])
    return json.loads(facts.partition(b"\r\n\r\n")[2]), content.partition(b"\r\n\r\n")[2][:-2]


def _records(content, load, columns):
    if load["sourceFormat"] == "NEWLINE_DELIMITED_JSON":
        return [json.loads(line) for line in content.decode().splitlines() if line]
    lines = list(csv.reader(io.StringIO(content.decode())))[int(load.get("skipLeadingRows", 0)) :]
    if any(len(line) != len(columns) for line in lines):
        raise ValueError("CSV table references column position 1, but the line contains other columns.")
    return [dict(zip(columns, line, strict=True)) for line in lines]


def _typed(row, columns, may_add=False):
    for name, value in row.items():
        if name not in columns and not may_add:
            raise ValueError(f"No such field: {name}.")
        columns.setdefault(name, {int: "INTEGER", float: "FLOAT"}.get(type(value), "STRING"))
    return {name: None if value is None else _TYPES[columns[name]][0](value) for name, value in row.items()}


@contextmanager
def serving_cloud():
    """Yields the Cloud, and the variables that point Google's clients at it."""
    cloud = Cloud()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):  # The client was killed.
                super().handle()

        def respond(self):
            address, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(length)) < length:
                raise ConnectionResetError
            with cloud.lock:
                try:
                    status, value = 200, cloud.answer(self.command, address.path, dict(parse_qsl(address.query)), body)
                except Refused as refusal:
                    status, value = refusal.status, {"error": {**refusal.error, "errors": [refusal.error]}}
                content = value if isinstance(value, bytes) else json.dumps(value).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_DELETE = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield cloud, {"BIGQUERY_EMULATOR_HOST": url, "STORAGE_EMULATOR_HOST": url}
        finally:
            server.shutdown()
