"""Ports on this machine, and an HTTP server for a test to answer as it likes."""

import atexit
import json
import socket
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


def reserved_port():
    """It refuses connections until a server binds it by number, and meanwhile is given to nobody who asks for any."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:  # Only Linux lets a server bind beside the holder.
        holder.close()
    return port


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object


@contextmanager
def serving(answer):
    """`answer` takes a Request and returns a status and a JSON value. Yields the URL and the requests so far."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            address, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            query = dict(parse_qsl(address.query))
            request = Request(self.command, address.path, query, dict(self.headers), json.loads(body or "null"))
            requests.append(request)
            status, value = answer(request)
            content = json.dumps(value).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
