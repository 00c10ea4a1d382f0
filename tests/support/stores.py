"""Real PostgreSQL and MariaDB servers on loopback, and the settings that put a home's repository on each store."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import zoneinfo
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

from support.loopback import reserved_port
from support.programs import require

_numbers = count()
_AS_USER = "import os, pwd, sys; os.setuid(pwd.getpwnam(sys.argv[1]).pw_uid); os.execv(sys.argv[2], sys.argv[2:])"


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, reserved_port()
        # The server refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._call("initdb", "--no-sync", "--auth=trust", "--username=guzzle", "--encoding=UTF8", "--locale=C")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._call("pg_ctl", "start", "--wait", "--timeout=300", "--log", f"{self._folder}/log", "-o", options)

    def stop(self):
        self._call("pg_ctl", "stop", "--wait", "--timeout=300", "--mode=fast")

    def new_database(self):
        name = f"home_{next(_numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def url(self, database="postgres"):
        return f"postgresql://guzzle@127.0.0.1:{self.port}/{database}"

    def execute(self, sql, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            connection.execute(sql)

    def _call(self, program, *arguments):
        command = [self._programs / program, "-D", f"{self._folder}/data", *arguments]
        if self._user:  # Not by `user=`, which forks: a copy of a process that has loaded gRPC can abort.
            command = [sys.executable, "-c", _AS_USER, self._user, *command]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def postgres_server():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), shutil.which("pg_ctl")]
    require(found[0] and find_spec("psycopg"), "PostgreSQL", "PostgreSQL's server programs")
    with tempfile.TemporaryDirectory(prefix="guzzle-postgres-") as folder:
        server = Postgres(Path(found[0]).resolve().parent, folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


class MariaDb:
    """Like Debian's, it knows no time zone by name until `learn_zone`."""

    def __init__(self, program, folder, options):
        self._folder, self.port = folder, reserved_port()
        usual = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        usual += ["--user=root"] * (os.geteuid() == 0)
        install = ["mariadb-install-db", *usual, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        usual += [f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        usual += [f"--log-error={folder}/log", "--innodb-flush-log-at-trx-commit=0", "--max-allowed-packet=64M"]
        self._process = subprocess.Popen([program, *usual, *options], stderr=subprocess.DEVNULL)

    def wait(self):
        while True:
            try:
                return self.execute("SELECT 1")
            except RuntimeError:
                assert self._process.poll() is None, Path(self._folder, "log").read_text()
                time.sleep(0.05)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def new_database(self):
        name = f"home_{next(_numbers)}"
        self.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"

    def learn_zone(self, name):
        file = next(path for folder in zoneinfo.TZPATH if (path := Path(folder, name)).exists())
        made = subprocess.run(["mariadb-tzinfo-to-sql", file, name], check=True, capture_output=True, text=True)
        self.execute(made.stdout, "mysql")

    def execute(self, sql, database=None):
        client = ["mariadb", "--no-defaults", "--host=127.0.0.1", f"--port={self.port}", "--user=root"]
        done = subprocess.run(
            [*client, "--local-infile", *filter(None, [database])], input=sql, text=True, capture_output=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr)


@contextmanager
def mariadb_server(*options):
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    require(program and find_spec("pymysql"), "MariaDB", "MariaDB's server programs")
    with tempfile.TemporaryDirectory(prefix="guzzle-mariadb-") as folder:
        server = MariaDb(program, folder, options)
        try:
            server.wait()
            yield server
        finally:
            server.stop()


SQL_STORES = ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)]
STORES = [*SQL_STORES, pytest.param("delta", marks=pytest.mark.spark)]


def keep_repository_on(store, home, request):
    if store == "postgres":
        home.conf("guzzle", {"repository": {"url": request.getfixturevalue("postgres").new_database()}})
    elif store == "delta":
        request.getfixturevalue("spark")
        home.conf("guzzle", {"repository": {"schema": f"repository_{next(_numbers)}"}})
    return home
