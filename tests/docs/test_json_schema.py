"""Files are read as an editor reads them, with YAML's own types, and checked by `jsonschema`."""

import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from guzzle_magic.commands.demo import TEMPLATE
from support.home import Home
from support.manual import PAGES, examples

pytestmark = pytest.mark.slow
JOB, GROUP = "conf/default/jobs/a.yml", "conf/default/batch-config/job-groups/a.yml"
ENDPOINT = "conf/instance/physical-endpoints/a.yml"


class EditorsLoader(yaml.SafeLoader):
    """In YAML 1.2, `on` and `no` are text."""

    yaml_implicit_resolvers = {
        first: [] if first in list("oOyYN") else [r for r in resolvers if first != "n" or r[0].endswith("null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def editor_matches(pattern, path):
    """In an editor's glob, `**/` is any number of folders, or none."""
    return re.search(re.escape(pattern).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*") + "$", path)


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    home.guzzle.command("init", "editor")
    validators = {}
    for file, patterns in json.loads((home.root / ".vscode/settings.json").read_text())["yaml.schemas"].items():
        Draft7Validator.check_schema(schema := json.loads((home.root / file).read_text()))
        validators |= dict.fromkeys(patterns, Draft7Validator(schema))

    def find(path, text):
        [validator] = (found for pattern, found in validators.items() if editor_matches(pattern, str(path)))
        values = json.loads(json.dumps(yaml.load(text, EditorsLoader), default=str))
        return [error.message for error in validator.iter_errors(values)]

    return find


def manuals_files():
    for example in examples("yaml", pages=[page for page in PAGES if page.name != "plugins.md"]):
        for path, text in example.files:
            if (path or "").startswith("conf/"):
                yield pytest.param(path, text, id=str(example))
            elif key := re.search(r"(?m)^(job|technology):", text):
                yield pytest.param(JOB if key[1] == "job" else ENDPOINT, text, id=str(example))


@pytest.mark.parametrize(("path", "text"), list(manuals_files()))
def test_the_manuals_files_pass(mistakes, path, text):
    assert mistakes(path, text) == []


def test_the_demos_files_pass(mistakes):
    assert {error for file in TEMPLATE.rglob("*.yml") for error in mistakes(file, file.read_text())} == set()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (JOB, "{job: Ingestion, schema: {columns: [id, {name: 2024, data_type: int, nullable: 'N'}]}}"),
        (JOB, "{job: ingestion, schema: {columns: {id: int, day: {nullable: false}}}, reject: }"),
        (JOB, "{job: ingestion, reject: {failure_threshold: '${most}'}, target: {operation: MERGE}}"),
        (JOB, "{job: processing, import: base, target: {primary_key_columns: id, properties: {pre_sql: VACUUM t}}}"),
        (JOB, "{job: ingestion, source: {properties: {format: fixed, format_properties: {columns: [{sku: 8}]}}}}"),
        (JOB, "{import: {parent: base, sections: source}}"),
        ("conf/default/jobs/sales/daily/a.yml", "{job: ingestion}"),
        (GROUP, "{retry: 2, jobs: [a, {b: }, {c: {depends_on: a, job_parameters: {n: 1}}}]}"),
        (ENDPOINT, "{technology: DELTA, path: lake, storage_options: {aws_allow_http: true}}"),
    ],
)
def test_shorthands_pass(mistakes, path, text):
    assert mistakes(path, text) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (JOB, "{job: {type: ingest}}"),
        (JOB, "{job: ingestion, rejects: {}}"),
        (JOB, "{job: ingestion, reject: {failure_threshold: many}}"),
        (JOB, "{job: ingestion, reject: {failure_threshold: 101}}"),
        (JOB, "{job: ingestion, schema: {columns: [{name: id, nullable: never}]}}"),
        (JOB, "{job: ingestion, schema: {columns: [{name: id, data_type: {valeu: int}}]}}"),
        (JOB, "{job: ingestion, source: {properties: {format: csv}}}"),
        (JOB, "{job: ingestion, source: {properties: {format: json, format_properties: {sheet_name: a}}}}"),
        (JOB, "{job: {type: processing}, target: {operation: upsert}}"),
        (JOB, "{job: {type: processing}, schema: {}}"),
        (GROUP, "{parallel: 2}"),
        (GROUP, "{jobs: [{a: {depend_on: b}}]}"),
        (ENDPOINT, "{technology: delta, url: lake}"),
        (ENDPOINT, "{path: lake}"),
    ],
)
def test_mistakes_are_marked(mistakes, path, text):
    assert mistakes(path, text)


def test_an_editors_own_settings_are_kept(home):
    (settings := home.root / ".vscode/settings.json").parent.mkdir()
    settings.write_text("// mine\n{}")
    assert "yaml.schemas" in home.guzzle.command("init", "editor").code
    assert settings.read_text() == "// mine\n{}"
