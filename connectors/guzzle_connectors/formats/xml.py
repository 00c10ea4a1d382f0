"""XML: each element with the row tag is a row."""

from __future__ import annotations

from collections.abc import Iterable

from pydantic import Field

from guzzle_magic.plugins.formats import Expectations, Format, OpenedFile, SourceFile


class Xml(Format):
    """A row's attributes and children are its columns, as text. Nested and repeated ones keep their structure."""

    row_tag: str | None = Field(None, description="The element that is a row. By default, each child of the root.")
    root_tag: str | None = Field(None, description="Read only the rows inside this element.")
    attribute_prefix: str = Field("_", description="Put before an attribute's name, as Spark does.")
    value_tag: str = Field("_VALUE", description="The field for the text of an element that has attributes too.")

    @property
    def part(self) -> str:
        return " ".join(filter(None, (self.root_tag, self.row_tag)))

    def open(self, file: SourceFile, expected: Expectations) -> OpenedFile:
        return self.open_all([file], expected)[0]

    def open_all(self, files: Iterable[SourceFile], expected: Expectations) -> list[OpenedFile]:
        from guzzle_connectors.formats.xml_reader import XmlTags, read_files

        return read_files(files, expected, XmlTags(self.row_tag, self.root_tag, self.attribute_prefix, self.value_tag))
