"""The converter's configuration file, which says what a workbook's cells are called."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path

from pydantic import Field

from guzzle_magic.config.documents import read_document
from guzzle_magic.config.model import Model, ReadContext
from guzzle_magic.config.settings import ConfigFile
from guzzle_magic.config.validation import validate

# The original converter's labels have these misspellings. Either spelling matches.
_CORRECTIONS = {"dependancy": "dependency", "startegy": "strategy", "clumn": "column"}


@lru_cache(maxsize=4096)
def label_key(text: str) -> str:
    """Normalizes a label, ignoring case, spacing, punctuation and a plural s."""
    key = re.sub(r"[\W_]+", "", text.casefold())
    for wrong, right in _CORRECTIONS.items():
        key = key.replace(wrong, right)
    return key.removesuffix("s")


class Labels(Model):
    def by_label(self) -> dict[str, str]:
        return {label_key(label): name for name, label in self}


class General(Model):
    value_delimiter: str = Field(",", min_length=1)
    range_delimiter: str = Field("..", min_length=1)


class FieldLabels(Labels):
    job_name: str = "Job Name"
    description: str = "Description"
    job_type: str = "Job Type"
    tags: str = "Tags"
    s_endpoint: str = "Source Endpoint"
    s_technology: str = "Source Technology"
    incremental: str = "Incremental"
    s_table: str = "Source Schema.Source Table"
    sql_query: str = "SQL"
    filter: str = "Filter On Source"
    s_pre_sql: str = "PreSQL"
    s_post_sql: str = "PostSQL"
    s_table_dependency: str = "Source Table Dependency"
    additional_columns: str = "Add Columns"
    t_endpoint: str = "Target Endpoint"
    t_technology: str = "Target Technology"
    t_table: str = Field("Target Schema.Target Table", alias="t_schemaName.tableName")
    operation: str = "Loading Strategy"
    template: str = "Template"
    t_pre_sql: str = "PreSQL"
    t_post_sql: str = "PostSQL"
    t_table_dependency: str = "Target Table Dependency"
    soft_delete: str = "Soft Delete"
    truncate_partition_columns: str = "Truncate Column"
    other_settings: str = "Other Settings"


class MappingColumns(Labels):
    source_table: str = "Source Table"
    source_column: str = "Source Column (with Transformation)"
    expression: str = "Expression"
    target_column: str = "Target Column"
    column_type: str = "Pk/Merge Columns/History Trigger"


class Marks(Labels):
    primary_key: str = "P"
    merge_key: str = "M"
    history_column: str = "H"


class ClauseLabels(Labels):
    from_: str = Field("From", alias="from")
    join: str = "JOINS"
    where: str = "Filter"
    group_by: str = "Group By"
    having: str = "Having Clause"
    order_by: str = "Order By"


class AdditionalColumnsSheet(Model):
    sheet_name: str = "Additional Columns"
    header_row_index: int = Field(0, ge=0)


class TruncateSheet(AdditionalColumnsSheet):
    sheet_name: str = "Truncate Partition Columns"


class SheetDetail(Model):
    additional_columns: AdditionalColumnsSheet = AdditionalColumnsSheet.model_construct()
    truncate_partition_columns: TruncateSheet = TruncateSheet.model_construct()


class AdditionalColumnsHeader(Labels):
    column_id: str = "Key"
    name: str = "Name"
    value: str = "Value"
    framework_column: str = "Framework Column"
    framework_generated: str = "Framework Generated"


class TruncateHeader(Labels):
    column_id: str = "Key"
    name: str = "Column_name"
    value: str = "Value"
    data_type: str = "Data Type"


class Configuration(ConfigFile):
    general: General = General.model_construct()
    fields: FieldLabels = FieldLabels.model_construct()
    sttm_columns: MappingColumns = MappingColumns.model_construct()
    column_type: Marks = Marks.model_construct()
    clause: ClauseLabels = ClauseLabels.model_construct()
    sheet_detail: SheetDetail = SheetDetail.model_construct()
    additional_columns_sheet_columns: AdditionalColumnsHeader = AdditionalColumnsHeader.model_construct()
    truncate_partition_columns_sheet_columns: TruncateHeader = TruncateHeader.model_construct()

    @classmethod
    def find(cls, given: Path | None, workbook: Path) -> Configuration:
        path = given or workbook.parent / "config.yml"
        return validate(cls, read_document(path, str(path)), ReadContext()) if given or path.exists() else cls()

    @property
    def lookup_sheets(self) -> dict[str, tuple[AdditionalColumnsSheet, Labels]]:
        """Each lookup sheet and its headings, by the field that lists its keys."""
        detail = self.sheet_detail
        return {
            "additional_columns": (detail.additional_columns, self.additional_columns_sheet_columns),
            "truncate_partition_columns": (
                detail.truncate_partition_columns,
                self.truncate_partition_columns_sheet_columns,
            ),
        }

    def items(self, text: str) -> list[str]:
        parts = re.split(f"{re.escape(self.general.value_delimiter)}|\n", text)
        return [part.strip() for part in parts if part.strip()]
