"""The REST API: in this process with the test as its worker, or as a real `guzzle serve` on a loopback port."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import requests

from support.batches import PATIENCE

IS_LONG = bool(os.environ.get("GUZZLE_LONG_TESTS"))
ROLES = ("reader", "operator", "contributor", "admin")


def new_token(home, name, role):
    return home.guzzle.command("token", "create", name, f"role={role}").token


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def wait_until(condition, pause=0.05):
    deadline = time.monotonic() + PATIENCE
    while not (answer := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(pause)
    return answer


class Api:
    """Each role has a token of the same name."""

    def __init__(self, home, queue=1000):
        from starlette.testclient import TestClient

        from guzzle_magic.frontends.rest.app import build_app
        from guzzle_magic.frontends.rest.service import Service

        self.home, self.app = home, build_app(Service(home.root, queue, lambda: None))
        self.client = TestClient(self.app)
        self.tokens = {role: new_token(home, role, role) for role in ROLES}

    def send(self, method, path, body=None, *, by="operator", headers=None, **options):
        return self.client.request(
            method, path, json=body, headers=bearer(self.tokens[by]) | (headers or {}), **options
        )

    def command(self, words, by="operator", **values):
        return self.send("POST", f"/api/commands/{words.replace(' ', '/')}", values, by=by)

    def submit(self, name="job", *, key=None, by="operator", **parameters):
        body, headers = {"name": name, "jobParameters": parameters}, {"Idempotency-Key": key} if key else None
        return self.send("PUT", "/api/execute/job", body, by=by, headers=headers)

    def work(self):
        from guzzle_magic.commands.run_queue import work_on_next

        while work_on_next(self.home.root):
            pass

    def status(self, accepted):
        return self.send("GET", f"/api/job/{accepted.json()['jobInstanceId']}/status").json()

    def outcome(self, reply):
        """The status of a run once it is over, or the refusal that it got in place of an id."""
        self.work()
        return self.status(reply) if reply.status_code == 200 else reply.json()


class Server:
    """It leads a process group of its own, which holds its workers too."""

    def __init__(self, root, *words):
        self._command = [sys.executable, "-m", "guzzle_magic", "serve", "--home", str(root), *words]
        self._groups, self.port = [], 0

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile("a")
        return self.start()

    def __exit__(self, *_):
        for group in self._groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        self.process.wait()
        self._log.close()

    def start(self):
        """On the port that it had before, if any."""
        command = [*self._command, f"--port={self.port}"]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, start_new_session=True)
        self._groups.append(self.process.pid)

        def address():
            assert self.process.poll() is None, self.output
            return re.findall(r"Serving at (\S+:(\d+))\n", self.output)[len(self._groups) - 1 :]

        ((self.url, self.port),) = wait_until(address)
        return self

    def kill(self, *, with_workers):
        (os.killpg if with_workers else os.kill)(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def output(self):
        with open(self._log.name) as log:
            return log.read()

    def status(self, token, run_id):
        return requests.get(f"{self.url}/api/job/{run_id}/status", headers=bearer(token), timeout=PATIENCE).json()

    def end_of(self, token, run_id):
        def ended():
            found = self.status(token, run_id)
            return found["status"] not in ("NOT_STARTED", "RUNNING") and found

        return wait_until(ended)
