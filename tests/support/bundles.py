"""A folder in which a test writes table lists and types `guzzle bundle ...`."""

import csv
import json

import yaml

from guzzle_magic.commands.dispatch import Line, call
from guzzle_magic.runtime.session import Session

USUAL_CELLS = {
    "project_name": "shop",
    "source_database": "erp",
    "source_schema": "dbo",
    "target_catalog": "lake",
    "target_schema": "raw",
    "connection_name": "link",
}


def row(name, **cells):
    return USUAL_CELLS | {"source_table_name": name, "target_table_name": name} | cells


def rows(names, **cells):
    return [row(name, **cells) for name in names]


class Desk:
    def __init__(self, folder):
        self.folder, self.output = folder, folder / "dab_deployment"
        self.targets = {"dev": {"workspace_host": "https://dev.example.com"}}

    def point_at(self, host):
        self.targets = {
            "prod": {"workspace_host": host, "root_path": "/Production/${bundle.name}"},
            "dev": {"workspace_host": host},
        }

    def bundle(self, *words, session=None):
        return call(session or Session(), Line.of(["bundle", *map(str, words)]))

    def write(self, records, name="tables.csv", encoding="utf-8", **dialect):
        with (self.folder / name).open("w", newline="", encoding=encoding) as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for record in records for key in record)), **dialect)
            writer.writeheader()
            writer.writerows(records)
        return name

    def generate(self, records, *words, connector="salesforce", verb="generate", limit=None, **flags):
        """`records` are rows, or the name of a list that exists. Keywords become flags, as JSON where need be."""
        flags = {"targets": self.targets, "max_tables_per_pipeline": limit, **flags}
        for flag, value in flags.items():
            if value is not None:
                words += (f"--{flag.replace('_', '-')}", json.dumps(value) if isinstance(value, dict) else value)
        table_list = self.write(records) if isinstance(records, list) else records
        return self.bundle(verb, connector, "--input-config", table_list, *words)

    def publish(self, *words, target="prod", **options):
        return self.bundle("publish", self.output, "--target", target, *words, **options)

    def read(self, path, project="shop"):
        return yaml.safe_load((self.output / project / path).read_text("utf-8"))

    def pipelines(self, project="shop"):
        return self.read("resources/pipelines.yml", project)["resources"]["pipelines"]

    def gateways(self, project="shop"):
        return self.read("resources/gateways.yml", project)["resources"]["pipelines"]

    def jobs(self, project="shop"):
        return self.read("resources/jobs.yml", project)["resources"]["jobs"]

    def objects(self, project="shop"):
        pipelines = self.pipelines(project).values()
        return [spec for p in pipelines for entry in p["ingestion_definition"]["objects"] for spec in entry.values()]

    def layout(self, project="shop"):
        """Each pipeline's destination tables."""
        return {
            pipeline["name"]: [
                spec["destination_table"]
                for entry in pipeline["ingestion_definition"]["objects"]
                for spec in entry.values()
            ]
            for pipeline in self.pipelines(project).values()
        }


def write_scheduled_home(home, host, compute="serverless"):
    """A job in two groups and a context, with two environments and a target for each."""
    home.ingestion({"id": "int"})
    for group in ("nightly", "by_hand"):
        home.conf(f"default/batch-config/job-groups/{group}", {"jobs": ["job"]})
    mapping = {"context": {"batch": "daily"}, "stages": [{"name": "STG", "job_groups": ["nightly"]}]}
    home.conf("default/batch-config/common", {"context_stage_mappings": [mapping]})
    home.conf("instance/environments/dev", {"version": 1})
    home.conf("instance/environments/live", {"timezone": "Europe/Paris"})
    settings = {
        "name": "shop",
        "targets": {
            "dev": {"workspace_host": host, "repository": {"schema": "dev.guzzle"}},
            "prod": {
                "workspace_host": host,
                "environment": "live",
                "compute": compute,
                "run_as": "loader@example.com",
                "repository": {"url": "postgresql://guzzle:${secret:db/password}@db/guzzle"},
            },
        },
        "schedules": [
            {"job_group": "nightly", "schedule": "0 2 * * 1", "parameters": {"region": "EU"}},
            {"context": {"batch": "daily"}, "schedule": "@daily", "notify_on_failure": "ops@example.com"},
        ],
    }
    home.conf("databricks-jobs", settings)
    return settings
