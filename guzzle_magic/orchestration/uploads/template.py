"""A file in `conf/uploads/`."""

from __future__ import annotations

import glob
from typing import ClassVar

from pydantic import Field

from guzzle_magic.config.asks import Ask
from guzzle_magic.config.documents import Section
from guzzle_magic.config.home import Folder, Home
from guzzle_magic.config.model import ReadContext
from guzzle_magic.config.settings import ConfigFile, ParameterValues
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.errors import UsageError
from guzzle_magic.plugins.formats import format_of

ENDPOINT = "(upload)"
MOST_MEGABYTES = 2000
_FORMAT_NAMES = {"delimited": "CSV", "excel": "Excel"}
_FOLDER_SETTINGS = ("on_missing", "control_file", "processed_file_path", "partial_load", "pre_sql", "post_sql")


class UploadTemplate(ConfigFile):
    """Lets people load a file of their own through an ingestion job."""

    description: str = Field("", description="What to upload, for those who do.")
    job: str = Field(description="An ingestion job that reads files. It gets the upload in place of its own.")
    approval: bool = Field(False, description="Someone other than the uploader must approve each file.")
    max_megabytes: int = Field(100, ge=1, le=MOST_MEGABYTES, description="Larger files are refused.")
    parameters: ParameterValues = Field({}, description="Values for the job that an uploader cannot change.")

    asks: ClassVar = {
        "job": Ask(picks="job"),
        "description": Ask(),
        "approval": Ask("Needs approval"),
        "max_megabytes": Ask("Largest file (MB)"),
    }

    def require_size(self, size: int) -> None:
        if size > self.max_megabytes * 10**6:
            raise TooLarge(
                f"The file is larger than {self.max_megabytes:,} MB.", cure="Split it, or raise max_megabytes."
            )


class TooLarge(UsageError):
    pass


def read_template(home: Home, name: str) -> UploadTemplate:
    from guzzle_magic.jobs.job_files import job_type_of

    document = home.document(Folder.UPLOAD_TEMPLATE, name)
    template = validate(UploadTemplate, document, ReadContext())
    try:
        job = _job_document(home, template)
    except UsageError as error:
        raise problem_at(document, ("job",), str(error)) from error
    if job_type_of(job) != "ingestion" or not _pattern(job):
        raise problem_at(document, ("job",), f"'{template.job}' is not an ingestion job with a source_file_pattern.")
    return template


def expected_file(home: Home, template: UploadTemplate) -> dict[str, str]:
    """The `format` and the `columns` that the job declares, in words. They are read as written, without parameters."""
    job = _job_document(home, template)
    properties, schema = job["source"]["properties"], job.get("schema")
    format_ = str(properties.get("format") or format_of(_pattern(job)) or "")
    options = properties.get("format_properties")
    details = (
        [f"{key.replace('_', ' ')} {value!r}" for key, value in options.items()] if isinstance(options, dict) else []
    )
    columns = schema.get("columns") if isinstance(schema, dict) else None
    return {
        "format": ", ".join([_FORMAT_NAMES.get(format_, format_), *details]),
        "columns": ", ".join(_column_in_words(one) for one in columns or () if isinstance(one, dict)),
    }


def _column_in_words(column: dict[str, object]) -> str:
    is_needed = str(column.get("nullable")).lower() == "false"
    details = [str(column[key]) for key in ("data_type", "date_format") if column.get(key)] + ["needed"] * is_needed
    return f"{column.get('name')} ({', '.join(details)})" if details else str(column.get("name"))


def job_for_upload(home: Home, template: UploadTemplate, file: str) -> Section:
    """The template's job, with its source changed to one file at ENDPOINT."""
    job = _job_document(home, template)
    source, properties = job["source"], job["source"]["properties"]
    for key in _FOLDER_SETTINGS:
        source.pop(key, None)
        properties.pop(key, None)
    members = _pattern(job).partition(".zip/")[2] if file.lower().endswith(".zip") else ""
    source.put("endpoint", ENDPOINT, source.place)
    properties["source_file_pattern"] = "/".join(filter(None, [glob.escape(file), members]))
    return job


def _job_document(home: Home, template: UploadTemplate) -> Section:
    from guzzle_magic.jobs.job_files import job_document

    return job_document(home, template.job)


def _pattern(job: Section) -> str:
    value: object = job
    for key in ("source", "properties", "source_file_pattern"):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
