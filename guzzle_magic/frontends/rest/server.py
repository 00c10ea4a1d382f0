"""Runs the server: it listens, keeps its worker processes alive, and shuts down."""

from __future__ import annotations

import gc
import ipaddress
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

import uvicorn

from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.frontends.rest.app import build_app
from guzzle_magic.frontends.rest.service import Service
from guzzle_magic.repository.tokens import Tokens
from guzzle_magic.runtime.session import Session

WATCH_SECONDS = 1
SECONDS_FOR_OPEN_CALLS = 10


def serve_until_stopped(
    session: Session, *, host: str, port: int, workers: int, queue: int, certfile: str | None, keyfile: str | None
) -> None:
    has_tokens = any(token.revoked is None for token in session.repository.part(Tokens).listed())
    pool = WorkerPool(session.home.root, workers)
    server = _server(Service(session.home.root, queue, pool.wake), certfile, keyfile)
    with _listening(host, port) as listener, pool:
        # On a thread, since a notebook's own is running an event loop already.
        thread = threading.Thread(target=server.run, args=([listener],), name="guzzle-server", daemon=True)
        gc.freeze()  # A full collection of all that is imported would hold up calls for 50 ms.
        thread.start()
        _announce(listener, has_tokens, is_encrypted=bool(certfile))
        with suppress(KeyboardInterrupt):
            while thread.is_alive() and not session.stop.wait(WATCH_SECONDS):
                pool.replace_dead()
        has_failed, server.should_exit = not thread.is_alive(), True
        _say("Stopping. Runs under way finish first; interrupt again to break them off.")
        thread.join()
    if has_failed:
        raise GuzzleError("The server ended by itself.", cure="See its output above.")


def _server(service: Service, certfile: str | None, keyfile: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(service),
        ssl_certfile=certfile,
        ssl_keyfile=keyfile,
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=SECONDS_FOR_OPEN_CALLS,
    )
    try:
        config.load()
    except OSError as error:
        raise UsageError(f"The certificate or its key cannot be read: {error}.", where=str(certfile)) from error
    return uvicorn.Server(config)


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(f"The server cannot listen: {error.strerror}.", cure="Check --host and --port.") from error
    # Connections inherit it. Otherwise a reply's body waits 40 ms for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(listener: socket.socket, has_tokens: bool, *, is_encrypted: bool) -> None:
    host, port, *_ = listener.getsockname()
    _say(f"Serving at http{'s' * is_encrypted}://{f'[{host}]' if ':' in host else host}:{port}")
    if not has_tokens:
        _say("Every call needs a token, and there is none yet: guzzle token create NAME role=operator")
    if not (is_encrypted or ipaddress.ip_address(host).is_loopback):
        _say("Tokens cross the network unencrypted. Pass --certfile, or put a TLS proxy in front.")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


HELPER = "guzzle_magic.frontends.rest.worker"


class WorkerPool:
    """The workers and the scheduler. Each is a process, so a run cannot slow the server's replies or die with it."""

    def __init__(self, root: Path, workers: int) -> None:
        self._root, self._duties = root, ["scheduler", *["worker"] * workers]
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        self._processes = [self._start(duty) for duty in self._duties]
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for process in self._processes:
                _dismiss(process)
            for process in self._processes:
                process.wait()
        finally:
            for process in self._processes:
                process.kill()

    def wake(self) -> None:
        """Tells the workers that a run is waiting. They would find it by themselves within a second."""
        for process in self._processes[1:]:
            with suppress(OSError, ValueError):  # It has died, or has been told to exit.
                assert process.stdin
                process.stdin.write(b".")

    def replace_dead(self) -> None:
        for number, process in enumerate(self._processes):
            if process.poll() is not None:
                _dismiss(process)
                self._processes[number] = self._start(self._duties[number])

    def _start(self, duty: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", HELPER, duty, str(self._root)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)


def _dismiss(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
