"""Installs the committed code as users do, outside the checkout, and runs tests of each extra against it.

    python tools/check_installs.py [base] [EXTRA ...] [--only lowest|newest]

It needs uv and git, and the programs that the tests need. Each environment is deleted after use.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv") or "uv"


@dataclass(frozen=True)
class Trial:
    tests: str
    """Paths below tests/."""
    chosen: str = ""
    """For pytest's -k."""
    helpers: str = ""
    """Packages that the tests need and the product does not."""


TRIALS = {
    "base": Trial(
        "frontends/test_cli.py frontends/test_magic.py frontends/test_querying.py"
        " config/test_files.py config/test_parameters.py"
        " behaviour/test_ingestion.py behaviour/test_processing.py authoring/excel/test_export.py"
        " connectors/formats/test_delimited.py connectors/formats/test_excel.py"
        " connectors/formats/test_json.py widgets/test_editors.py"
        " widgets/test_completion.py bundles/test_adopting.py orchestration/test_grammar.py"
        " docs/test_json_schema.py",
        "not (spark or connect or kernel or encrypted or schedule)",
        "jupyter-client jsonschema",
    ),
    "lab": Trial("widgets/test_browser.py", helpers="playwright"),
    "spark": Trial("behaviour/test_sources.py", "watermark"),
    "mysql": Trial(
        "connectors/datastores/test_databases.py connectors/datastores/test_mariadb.py", "mariadb and not spark"
    ),
    "postgres": Trial("connectors/datastores/test_databases.py repository/test_stores.py", "postgres and not spark"),
    "sqlserver": Trial("connectors/datastores/test_sqlserver_and_oracle.py"),
    "oracle": Trial("connectors/datastores/test_sqlserver_and_oracle.py"),
    "formats": Trial(
        "connectors/formats/test_xml.py connectors/formats/test_binary.py connectors/formats/test_excel.py"
    ),
    "cloud": Trial("connectors/datastores/test_object_stores.py", "not spark", helpers="moto[s3] flask flask-cors"),
    "governance": Trial(
        "lineage/test_atlas.py lineage/test_openlineage.py jobs/test_external.py",
        "atlas or openlineage or notebook",
        "jsonschema",
    ),
    "server": Trial(
        "frontends/rest/test_real_server.py frontends/rest/test_schedules.py",
        "(schedules or lets_the_run) and not postgres",
        "httpx2",
    ),
    "bigquery": Trial("tail/test_bigquery.py"),
    "all": Trial("frontends/test_magic.py connectors/formats/test_binary.py lineage/test_openlineage.py"),
}


@dataclass(frozen=True)
class Way:
    installer: str
    source: str
    versions: str


LOWEST, NEWEST = Way("uv", "wheel", "lowest"), Way("pip", "git", "newest")
# These only run the demo and the example plugin, since they bring the same versions as NEWEST.
FURTHER_WAYS = [Way("pip", "wheel", "newest"), Way("uv", "git", "newest")]


def steps(extra, way, clone, place):
    python, extras = place / "env/bin/python", "" if extra == "base" else f"[{extra}]"
    url = f"git+{clone.as_uri()}" if way.source == "git" else next(clone.glob("dist/*.whl")).as_uri()
    package = f"guzzle-magic{extras} @ {url}"
    uv_install = [UV, "pip", "install", "--python", python]
    yield [UV, "venv", "--python", sys.executable, place / "env", *["--seed"] * (way.installer == "pip")]
    if way.installer == "pip":
        yield [python, "-m", "pip", "install", "--no-compile", package]
    elif way.versions == "lowest":
        # To uv, a wheel's own requirements are not direct ones.
        listed = ["-r", clone / "pyproject.toml", *(["--extra", extra] if extras else [])]
        yield [*uv_install, "--resolution", "lowest-direct", "--only-binary", "numpy,pandas,pyarrow", *listed]
        yield [*uv_install, package]
    else:
        yield [*uv_install, package]
    yield [UV, "pip", "freeze", "--python", python]
    yield [place / "env/bin/guzzle", "demo"]
    if way in FURTHER_WAYS:
        yield [*uv_install, clone / "examples/guzzle-example"]
        yield [place / "env/bin/guzzle", "bundle", "preview", "helpdesk", "--info"]
    else:
        trial = TRIALS[extra]
        yield [*uv_install, "pytest", *trial.helpers.split()]
        tests = [clone / "tests" / path for path in trial.tests.split()]
        yield [place / "env/bin/pytest", "-q", "--tb=short", "--basetemp", place / "tmp", "-k", trial.chosen, *tests]


def check(extra, way, clone):
    """Prints the outcome, and after a failure all the output."""
    with tempfile.TemporaryDirectory() as folder:
        output = ""
        for command in steps(extra, way, clone, Path(folder)):
            settings = {"GUZZLE_FORBID_SKIPS": "1", "PATH": f"{folder}/env/bin{os.pathsep}{os.environ['PATH']}"}
            done = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, text=True)
            output += done.stdout + done.stderr
            if done.returncode:
                break
    outcome = f"FAILED\n{output}" if done.returncode else "ok"
    print(f"{extra}, {way.installer}, {way.source}, {way.versions}: {outcome}", flush=True)
    return not done.returncode


def main():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("extras", nargs="*", default=["base", *(e for e in declared if e not in ("dev", "bench"))])
    parser.add_argument("--only", choices=["lowest", "newest"])
    arguments = parser.parse_args()
    if untried := set(arguments.extras) - set(TRIALS):
        parser.error(f"TRIALS has no entry for {', '.join(sorted(untried))}.")
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder)
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run([UV, "build", "--quiet"], cwd=clone, check=True)
        outcomes = [
            check(extra, way, clone)
            for extra in arguments.extras
            for way in [LOWEST, NEWEST, *FURTHER_WAYS * (extra == "base")]
            if arguments.only in (None, way.versions)
        ]
    return not all(outcomes)


if __name__ == "__main__":
    # A job in a script's background ignores Ctrl-C, and so would the programs that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.exit(main())
