"""The server's life: listen, keep its helpers alive, and wind down."""

from __future__ import annotations

import gc
import ipaddress
import socket
import sys
import threading
from contextlib import suppress

import uvicorn

from guzzle_magic.errors import GuzzleError, UsageError
from guzzle_magic.frontends.rest.app import build_app
from guzzle_magic.frontends.rest.command import ServeArguments
from guzzle_magic.frontends.rest.service import Service
from guzzle_magic.frontends.rest.worker_pool import WorkerPool
from guzzle_magic.repository.tokens import Tokens
from guzzle_magic.runtime.session import Session

WATCH_SECONDS = 1
SECONDS_FOR_OPEN_CALLS = 10


def serve_until_stopped(session: Session, arguments: ServeArguments) -> None:
    has_tokens = any(token.revoked is None for token in session.repository.part(Tokens).listed())
    workers = WorkerPool(session.home.root, arguments.workers)
    server = _server(Service(session.home.root, arguments.queue, workers.wake), arguments)
    with _listening(arguments.host, arguments.port) as listener, workers:
        # On a thread, since a notebook's own is running an event loop already.
        thread = threading.Thread(target=server.run, args=([listener],), name="guzzle-server", daemon=True)
        gc.freeze()  # A full collection of all that is imported would hold up calls for 50 ms.
        thread.start()
        _announce(listener, has_tokens, is_encrypted=bool(arguments.certfile))
        with suppress(KeyboardInterrupt):
            while thread.is_alive() and not session.stop.wait(WATCH_SECONDS):
                workers.replace_dead()
        has_failed, server.should_exit = not thread.is_alive(), True
        _say("Stopping. Runs under way finish first; interrupt again to break them off.")
        thread.join()
    if has_failed:
        raise GuzzleError("The server ended by itself.", cure="See its output above.")


def _server(service: Service, arguments: ServeArguments) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(service),
        ssl_certfile=arguments.certfile,
        ssl_keyfile=arguments.keyfile,
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=SECONDS_FOR_OPEN_CALLS,
    )
    try:
        config.load()
    except OSError as error:
        raise UsageError(
            f"The certificate or its key cannot be read: {error}.", where=str(arguments.certfile)
        ) from error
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
