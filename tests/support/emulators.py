"""Starts the BigQuery and Cloud Storage emulators, from GUZZLE_EMULATORS or the project's .venv-emulators."""

import os
import shlex
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.loopback import reserved_port
from support.programs import require
from support.tailing import until

ENVIRONMENT = Path(os.environ.get("GUZZLE_EMULATORS") or Path(__file__).parents[2] / ".venv-emulators")


@contextmanager
def emulators(folder):
    """Yields the variables that point Google's clients at them."""
    programs = ENVIRONMENT / "bin"
    require((programs / "bqemulator").exists(), "BigQuery emulator", "the emulators: make emulators")
    _install_extensions(programs, folder)
    (objects := folder / ".cloudstorage").mkdir()
    storage, bigquery, grpc = (reserved_port() for _ in range(3))
    commands = {
        storage: f"gcp-storage-emulator -d {shlex.quote(str(folder))} start -H 127.0.0.1 --port {storage} -q",
        bigquery: f"bqemulator start --ephemeral --rest-host 127.0.0.1 --rest-port {bigquery}"
        f" --grpc-host 127.0.0.1 --grpc-port {grpc}",
    }
    environment = {"PATH": str(programs), "HOME": str(folder), "BQEMU_GCS_LOCAL_ROOT": str(objects)}
    with ExitStack() as running, (log := folder / "log.txt").open("w") as output:
        for port, command in commands.items():
            process = subprocess.Popen(shlex.split(command), cwd=folder, env=environment, stdout=output, stderr=output)
            running.enter_context(process)
            running.callback(process.kill)
            until(lambda process=process, port=port: process.poll() is not None or _is_listening(port))
            assert process.poll() is None, log.read_text()
        yield {
            "BIGQUERY_EMULATOR_HOST": f"http://127.0.0.1:{bigquery}",
            "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{storage}",
        }


def _install_extensions(programs, home):
    """Where DuckDB finds them, so that it downloads nothing."""
    asking = "import duckdb; print(duckdb.sql('PRAGMA platform').fetchone()[0])"
    platform = subprocess.check_output([programs / "python", "-c", asking], text=True).strip()
    extensions = list(ENVIRONMENT.glob("lib/*/site-packages/duckdb_extension_*/extensions/*/*.duckdb_extension"))
    assert {extension.stem for extension in extensions} == {"avro", "spatial"}
    for extension in extensions:
        (place := home / ".duckdb/extensions" / extension.parent.name / platform).mkdir(parents=True, exist_ok=True)
        shutil.copy(extension, place)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
