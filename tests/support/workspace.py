"""A Databricks workspace on the loopback interface, for the real SDK client to talk to.

    with Workspace() as workspace:
        ...  # Use workspace.host as the target's host, with workspace.environment in the environment.

It keeps files, pipelines, jobs and tables, pages its lists, adds the defaults that the service
adds, and fails on request. A subclass adds an API by adding methods decorated with `route`.
"""

import itertools
import json
import posixpath
import re
import sys
import threading
import uuid
from copy import deepcopy
from dataclasses import dataclass
from email.parser import BytesParser
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "dummy-token"
USER = "data.engineer@example.com"


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: dict
    body: dict


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.status, self.answer = status, {"error_code": code, "message": message}


def route(method, pattern):
    def mark(handler):
        handler.route = (method, pattern)
        return handler

    return mark


class Workspace:
    def __init__(self, user=USER, page_size=2):
        self.user, self.page_size = user, page_size
        self.files, self.folders, self.pipelines, self.jobs = {}, set(), {}, {}
        self.tables = {}
        """Each table's full name, and the id of the pipeline that writes it."""
        self.grants = {}
        """By kind and id, each principal's level. A folder's id is its place in `folder_ids`."""
        self.folder_ids = ["/nowhere"]
        self.echoes_run_as = False
        """Every workspace gives `run_as_user_name`. Only some give `run_as` too."""
        self.calls = []
        self.after_call = lambda call: None
        """Runs once a call has taken effect, before it is answered."""
        self._faults, self._versions, self._counter = [], {}, itertools.count(1001)
        self._turn = threading.RLock()
        self._routes = [(*h.route, h) for name in dir(type(self)) if hasattr(h := getattr(self, name, 0), "route")]

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.workspace = self
        self.host = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {"DATABRICKS_HOST": self.host, "DATABRICKS_TOKEN": TOKEN}
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, method, path, how, times=1):
        """`how` is an HTTP status, which refuses the call, or "drop", which carries it out and hangs up."""
        self._faults += [(method, path, how)] * times

    @property
    def pending_faults(self):
        return len(self._faults)

    @property
    def writes(self):
        return [call for call in self.calls if call.method != "GET"]

    def pipeline(self, name):
        (found,) = (spec for spec in self.pipelines.values() if spec["name"] == name)
        return found

    def job(self, name):
        (found,) = (settings for settings in self.jobs.values() if settings["name"] == name)
        return found

    def touch(self, pipeline_id):
        self._versions[pipeline_id] = next(self._counter)

    def run_pipelines(self):
        """Makes the tables, as each pipeline's first update would."""
        for id_, spec in self.pipelines.items():
            for (table,) in (entry.values() for entry in spec.get("ingestion_definition", {}).get("objects", ())):
                name = ".".join(table[f"destination_{part}"] for part in ("catalog", "schema", "table"))
                self.tables.setdefault(name.lower(), id_)

    def answer(self, call, token):
        """The status and body, or None to hang up."""
        with self._turn:
            self.calls.append(call)
            fault = next((f for f in self._faults if f[0] == call.method and re.search(f[1], call.path)), None)
            if fault:
                self._faults.remove(fault)
            try:
                if fault and fault[2] != "drop":
                    raise Refusal(
                        fault[2],
                        {429: "TOO_MANY_REQUESTS", 503: "TEMPORARILY_UNAVAILABLE"}.get(fault[2], "INTERNAL_ERROR"),
                        "Injected.",
                    )
                answer = 200, self._dispatch(call, token)
            except Refusal as refusal:
                answer = refusal.status, refusal.answer
            self.after_call(call)
            return None if fault and fault[2] == "drop" else answer

    def _dispatch(self, call, token):
        if call.path == "/.well-known/databricks-config":
            return {}
        for method, pattern, handler in self._routes:
            if method == call.method and (found := re.fullmatch(pattern, call.path)):
                if token != f"Bearer {TOKEN}":
                    raise Refusal(401, "UNAUTHENTICATED", "Invalid access token.")
                return handler(call, *found.groups()) or {}
        raise Refusal(404, "ENDPOINT_NOT_FOUND", f"No API found for {call.method} {call.path}")

    def _page(self, call, key, items):
        start = int(call.query.get("page_token", 0))
        end = start + self.page_size
        return {key: items[start:end]} | ({"next_page_token": str(end)} if end < len(items) else {})

    @route("GET", "/api/2.0/preview/scim/v2/Me")
    def me(self, call):
        return {"id": "1", "userName": self.user}

    @route("POST", "/api/2.0/workspace/mkdirs")
    def make_folders(self, call):
        parts = call.body["path"].split("/")
        self.folders |= {"/".join(parts[:length]) for length in range(2, len(parts) + 1)}

    @route("POST", "/api/2.0/workspace/import")
    def upload(self, call):
        path = call.body["path"].decode().removesuffix(".ipynb")
        if posixpath.dirname(path) not in self.folders:
            raise Refusal(404, "RESOURCE_DOES_NOT_EXIST", "The parent folder does not exist.")
        if path in self.files and "overwrite" not in call.body:
            raise Refusal(400, "RESOURCE_ALREADY_EXISTS", f"{path} already exists.")
        self.files[path] = call.body["content"]

    @route("GET", "/api/2.0/workspace/export")
    def download(self, call):
        return _existing(self.files, call.query["path"])

    @route("POST", "/api/2.0/workspace/delete")
    def delete_file(self, call):
        _existing(self.files, call.body["path"])
        del self.files[call.body["path"]]

    @route("GET", "/api/2.0/pipelines")
    def list_pipelines(self, call):
        like = re.fullmatch("name LIKE '(.*)'", call.query.get("filter", "name LIKE '%'"))[1]
        pattern = re.escape(like).replace("%", ".*").replace("_", ".")
        listed = [{"pipeline_id": id_, "name": spec["name"]} for id_, spec in sorted(self.pipelines.items())]
        return self._page(call, "statuses", [found for found in listed if re.fullmatch(pattern, found["name"], re.I)])

    @route("GET", "/api/2.0/pipelines/(.+)")
    def get_pipeline(self, call, id_):
        spec = deepcopy(_existing(self.pipelines, id_))
        run_as = self._identity(spec.pop("run_as", None))
        return {"pipeline_id": id_, "name": spec["name"], "spec": spec, "last_modified": self._versions[id_], **run_as}

    @route("POST", "/api/2.0/pipelines")
    def create_pipeline(self, call):
        return {"pipeline_id": self.add_pipeline(call.body)}

    def add_pipeline(self, spec, id_=None):
        spec, id_ = deepcopy(spec), id_ or str(uuid.uuid4())
        if any(other["name"] == spec["name"] for key, other in self.pipelines.items() if key != id_):
            raise Refusal(409, "RESOURCE_CONFLICT", f"The pipeline name '{spec['name']}' is already used.")
        if ingestion := spec.get("ingestion_definition"):
            if "ingestion_gateway_id" in ingestion:
                _existing(self.pipelines, ingestion["ingestion_gateway_id"])
            ingestion["source_type"] = "SQLSERVER" if "ingestion_gateway_id" in ingestion else "SALESFORCE"
        if "gateway_definition" in spec:
            spec["clusters"] = [{"label": "default", "node_type_id": "m5.large", **spec.get("clusters", [{}])[0]}]
        self.pipelines[id_] = {key: value for key, value in spec.items() if value is not False} | {"id": id_}
        self.touch(id_)
        return id_

    @route("PUT", "/api/2.0/pipelines/(.+)")
    def update_pipeline(self, call, id_):
        old, spec = _existing(self.pipelines, id_), dict(call.body)
        if spec.pop("expected_last_modified", self._versions[id_]) != self._versions[id_]:
            raise Refusal(409, "RESOURCE_CONFLICT", "The pipeline was modified.")
        for section, key in itertools.product(("ingestion_definition", "gateway_definition"), _IMMUTABLE):
            if old.get(section, {}).get(key) != spec.get(section, {}).get(key):
                raise Refusal(400, "INVALID_PARAMETER_VALUE", f"{key} cannot be changed.")
        self.add_pipeline(spec, id_)

    @route("DELETE", "/api/2.0/pipelines/(.+)")
    def delete_pipeline(self, call, id_):
        _existing(self.pipelines, id_)
        del self.pipelines[id_]
        if call.query.get("cascade") != "false":
            self.tables = {name: writer for name, writer in self.tables.items() if writer != id_}

    @route("GET", "/api/2.1/unity-catalog/tables")
    def list_tables(self, call):
        schema = f"{call.query['catalog_name']}.{call.query['schema_name']}."
        found = [
            {"name": n.removeprefix(schema), "pipeline_id": p} for n, p in self.tables.items() if n.startswith(schema)
        ]
        return self._page(call, "tables", found)

    @route("GET", "/api/2.2/jobs/list")
    def list_jobs(self, call):
        name = call.query.get("name", "").lower()
        listed = [
            {"job_id": id_, "created_time": id_, "settings": {k: v for k, v in settings.items() if k != "tasks"}}
            for id_, settings in sorted(self.jobs.items(), reverse=True)
            if name in settings["name"].lower()
        ]
        return self._page(call, "jobs", listed)

    @route("GET", "/api/2.2/jobs/get")
    def get_job(self, call):
        settings = dict(self._existing_job(call.query["job_id"]))
        identity = self._identity(settings.pop("run_as", None))
        name = identity.pop("run_as_user_name")
        return {"job_id": int(call.query["job_id"]), "settings": settings | identity, "run_as_user_name": name}

    @route("POST", "/api/2.2/jobs/create")
    def create_job(self, call):
        return {"job_id": self.add_job(call.body)}

    def add_job(self, settings, id_=None):
        settings, id_ = deepcopy(settings), id_ or next(self._counter)
        for task in settings["tasks"]:
            if "pipeline_task" in task:
                _existing(self.pipelines, task["pipeline_task"]["pipeline_id"])
            task.setdefault("run_if", "ALL_SUCCESS")
        settings["tasks"].sort(key=lambda task: task["task_key"])
        if "schedule" in settings:
            settings["schedule"].setdefault("pause_status", "UNPAUSED")
        self.jobs[id_] = {"format": "MULTI_TASK", "timeout_seconds": 0, "email_notifications": {}, **settings}
        return id_

    @route("POST", "/api/2.2/jobs/reset")
    def reset_job(self, call):
        self._existing_job(call.body["job_id"])
        self.add_job(call.body["new_settings"], call.body["job_id"])

    @route("POST", "/api/2.2/jobs/delete")
    def delete_job(self, call):
        self._existing_job(call.body["job_id"])
        del self.jobs[call.body["job_id"]]

    @route("GET", "/api/2.0/workspace/get-status")
    def folder_status(self, call):
        path = call.query["path"]
        _existing(dict.fromkeys(self.folders), path)
        self.folder_ids += [path] * (path not in self.folder_ids)
        return {"path": path, "object_type": "DIRECTORY", "object_id": self.folder_ids.index(path)}

    @route("GET", "/api/2.0/permissions/(.+)/(.+)")
    def get_permissions(self, call, kind, id_):
        inherited = {"group_name": "admins", "all_permissions": [{"permission_level": "CAN_MANAGE", "inherited": True}]}
        direct = [
            {key: name, "all_permissions": [{"permission_level": level, "inherited": False}]}
            for (key, name), level in self.grants_on(kind, id_).items()
        ]
        return {"access_control_list": [*direct, inherited]}

    @route("PUT", "/api/2.0/permissions/(.+)/(.+)")
    def set_permissions(self, call, kind, id_):
        entries = [dict(entry) for entry in call.body.get("access_control_list", ())]
        levels = [entry.pop("permission_level") for entry in entries]
        if not set(levels) <= _LEVELS[kind] or levels.count("IS_OWNER") != (kind != "directories"):
            raise Refusal(400, "INVALID_PARAMETER_VALUE", f"These levels do not fit {kind}: {levels}.")
        self.grants[kind, id_] = {entry.popitem(): level for entry, level in zip(entries, levels, strict=True)}

    def grants_on(self, kind, id_):
        owner = {} if kind == "directories" else {("user_name", self.user): "IS_OWNER"}
        return self.grants.setdefault((kind, str(id_)), owner)

    def run_job(self, name, *, fails=False):
        """How often each task starts. Refused if the job's identity cannot read a notebook."""
        job = self.job(name)
        identity = next(iter(job.get("run_as", {"user_name": self.user}).items()))
        for path in (task["notebook_task"]["notebook_path"] for task in job["tasks"]):
            _existing(self.files, path)
            above = (id_ for id_, folder in enumerate(self.folder_ids) if path.startswith(f"{folder}/"))
            is_open = identity[1] == self.user or path.startswith("/Workspace/Shared/")
            if not (is_open or any(identity in self.grants_on("directories", id_) for id_ in above)):
                raise Refusal(403, "PERMISSION_DENIED", f"{identity[1]} cannot read {path}.")
        retried = ("environment_key" in task and not task.get("disable_auto_optimization") for task in job["tasks"])
        return [1 + (fails and is_retried) for is_retried in retried]

    def _identity(self, run_as):
        name = next(iter(run_as.values())) if run_as else self.user
        return {"run_as_user_name": name} | ({"run_as": run_as} if run_as and self.echoes_run_as else {})

    def _existing_job(self, id_):
        if int(id_) not in self.jobs:
            raise Refusal(400, "INVALID_PARAMETER_VALUE", f"Job {id_} does not exist.")
        return self.jobs[int(id_)]


_LEVELS = {
    "jobs": {"CAN_VIEW", "CAN_MANAGE_RUN", "CAN_MANAGE", "IS_OWNER"},
    "pipelines": {"CAN_VIEW", "CAN_RUN", "CAN_MANAGE", "IS_OWNER"},
    "directories": {"CAN_READ", "CAN_RUN", "CAN_EDIT", "CAN_MANAGE"},
}
_IMMUTABLE = ("connection_name", "ingestion_gateway_id", "gateway_storage_catalog", "gateway_storage_schema")


def _existing(things, key):
    if key not in things:
        raise Refusal(404, "RESOURCE_DOES_NOT_EXIST", f"{key} does not exist.")
    return things[key]


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Tests kill their clients.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_HEAD(self):
        self._send(200, b"")

    def do_GET(self):
        url = urlsplit(self.path)
        call = Call(self.command, url.path, dict(parse_qsl(url.query)), self._body())
        answer = self.server.workspace.answer(call, self.headers["Authorization"])
        if answer is None:
            self.close_connection = True
        else:
            self._send(*answer)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _body(self):
        content, kind = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.headers["Content-Type"] or ""
        if not kind.startswith("multipart/"):
            return json.loads(content or b"{}")
        form = BytesParser(policy=HTTP).parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + content)
        return {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in form.iter_parts()
        }

    def _send(self, status, body):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/octet-stream" if isinstance(body, bytes) else "application/json")
        self.send_header("Content-Length", str(len(content)))
        if status in (429, 503):
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
