"""A web service on loopback, and a job that reads it."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.sources import copy_job

IN_DATA = {"format_properties": {"root_path": "data"}}


@pytest.fixture
def serve():
    """`answer` takes the query and returns a status, JSON or bytes, and headers. Gives the URL and the calls."""

    def start(answer):
        calls = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                calls.append(self)
                status, value, headers = answer(dict(parse_qsl(urlsplit(self.path).query)))
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(value if isinstance(value, bytes) else json.dumps(value, indent=1).encode())

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", calls

    with ExitStack() as stack:
        yield start


def job(home, url, endpoint=None, **properties):
    home.conf("instance/physical-endpoints/api", {"technology": "rest", "url": url, **(endpoint or {})})
    copy_job(home, "api", {"uri": "orders", "retry_interval_seconds": 0, **properties})
