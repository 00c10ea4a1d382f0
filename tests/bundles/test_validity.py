"""All output fits the SDK's classes, and the bundle schema where GUZZLE_BUNDLE_SCHEMA names a copy of it.

`databricks bundle schema` prints that schema. Its licence keeps it out of this project.
"""

import json
import os
from functools import cache
from pathlib import Path

import pytest
import yaml

from guzzle_magic.bundles import list_connectors
from support.bundles import row, write_scheduled_home

pytestmark = pytest.mark.slow
EVERYTHING = {
    "schedule": "0 9 * * 1-5",
    "timezone": "Asia/Tokyo",
    "pause_status": "PAUSED",
    "notify_on_failure": "ops@example.com",
    "tags": "team=ops,year=2024",
    "include_columns": "id,name",
    "primary_keys": "id",
    "scd_type": "SCD_TYPE_2",
    "gateway_worker_type": "W",
    "gateway_driver_type": "D",
    "slot_name": "slot",
    "publication_name": "publication",
}


@cache
def schema_validator():
    from jsonschema import Draft202012Validator

    text = Path(os.environ["GUZZLE_BUNDLE_SCHEMA"]).read_text()
    # Python's `re` has no \p{L}.
    theirs, ours = (json.dumps(p)[1:-1] for p in (r"\p{L}+([-_]*[\p{L}\p{N}]+)*", r"[^\W\d_](?:[-_]*[^\W_])*"))
    return Draft202012Validator(json.loads(text.replace(theirs, ours)))


def check(output):
    from databricks.sdk.service.jobs import JobSettings
    from databricks.sdk.service.pipelines import PipelineSpec

    checked = 0
    for path in [*output.glob("*/databricks.yml"), *output.glob("*/resources/*.yml")]:
        document = yaml.safe_load(path.read_text())
        if "GUZZLE_BUNDLE_SCHEMA" in os.environ:
            schema_validator().validate(document)
        for holder in (document, *document.get("targets", {}).values()):
            for kind, sdk_class in (("pipelines", PipelineSpec), ("jobs", JobSettings)):
                for body in holder.get("resources", {}).get(kind, {}).values():
                    assert sdk_class.from_dict(body).as_dict() == body
                    checked += 1
    return checked


@pytest.mark.parametrize("connector", list_connectors())
def test_ingestion_bundles(desk, connector):
    desk.targets["dev"] |= {"catalogs": {"lake": "dev"}, "connections": {"link": "test"}, "variables": {"zone": "raw"}}
    desk.targets["prod"] = {
        "workspace_host": "https://example.com",
        "run_as": "a@example.com",
        "variables": {"zone": "x"},
    }
    plain = row("b", project_name="plain", source_url="https://w/b", primary_keys="id", target_schema="${var.zone}")
    desk.generate([row("a", source_url="https://w/a", **EVERYTHING), plain], connector=connector)
    assert check(desk.output) >= 4


@pytest.mark.parametrize(
    "compute", ["serverless", "0101-abc", {"spark_version": "17.3.x-scala2.13", "node_type_id": "W"}]
)
def test_bundles_of_jobs(desk, home, compute):
    write_scheduled_home(home, "https://example.com", compute)
    desk.bundle("jobs", "--home", home.root)
    assert check(desk.output) == 6
