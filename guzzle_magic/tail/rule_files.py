"""Reads rules, in which letter case does not matter and a stray key is only a warning."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from guzzle_magic.config.documents import MAX_BYTES, Items, Section, parse_document
from guzzle_magic.config.model import ReadContext, nested_types
from guzzle_magic.config.validation import problem_at, validate
from guzzle_magic.config.yaml_writer import as_portable_yaml
from guzzle_magic.errors import ConfigError, ConfigErrors, nearest
from guzzle_magic.tail.destinations import DestinationPlugin
from guzzle_magic.tail.rule_validation import idle_keys, refusals
from guzzle_magic.tail.rules import Action, ActionRequest, Rule, RulePart
from guzzle_magic.tail.storage import Storage


@dataclass
class RuleBook:
    rules: list[Rule] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    idle_keys: list[str] = field(default_factory=list)
    """Keys that are accepted and change nothing here."""

    def as_data(self) -> list[dict[str, Any]]:
        return [rule.model_dump(mode="json", by_alias=True, exclude_unset=True) for rule in self.rules]

    def as_yaml(self) -> str:
        return "---\n".join(map(as_portable_yaml, self.as_data()))


def read_text(storage: Storage, url: str) -> str:
    try:
        return storage.read(url, MAX_BYTES).decode("utf-8-sig")
    except UnicodeError as error:
        raise ConfigError("The file is not UTF-8 text.", where=url, cure="Save it as UTF-8.") from error


def read_rules(storage: Storage, url: str, plugin: DestinationPlugin) -> RuleBook:
    text = read_text(storage, url)
    if not text.lstrip().startswith("["):
        return _checked([parse_document(text, url)], url, plugin)
    documents = parse_document(f'{{"rules": {text}\n}}', url)["rules"]
    if not documents or not all(isinstance(document, Section) for document in documents):
        raise ConfigError("The file must hold a rule, or a list of rules.", where=url)
    return _checked(documents, url, plugin)


def rule_from(values: dict[str, Any], plugin: DestinationPlugin) -> RuleBook:
    return _checked([parse_document(json.dumps(values, ensure_ascii=False), "flags")], "", plugin)


def _checked(documents: list[Section], url: str, plugin: DestinationPlugin) -> RuleBook:
    for model in (ActionRequest, Action, Rule):
        model.model_rebuild()
    book, problems = RuleBook(), []
    for given in documents:
        document = _with_known_keys(given, Rule, book.warnings)
        rule = validate(Rule, document, ReadContext())
        if rule.disabled and len(documents) > 1:  # A rule that is named on its own is meant to run.
            continue
        problems += [problem_at(document, key, message) for key, message in refusals(rule, plugin)]
        book.idle_keys += idle_keys(rule, plugin)
        workflow = rule.info.workflow or posixpath.splitext(posixpath.basename(url))[0] or rule.dest.table
        info = rule.info.model_copy(update={"workflow": workflow} | ({"url": url} if url else {}))
        book.rules.append(rule.model_copy(update={"info": info}))
    if problems:
        raise ConfigErrors(problems)
    if not book.rules:
        raise ConfigError("Every rule is disabled.", where=url)
    return book


def _with_known_keys(value: Any, model: type[RulePart], warnings: list[str]) -> Any:
    if isinstance(value, Items):
        items = Items(_with_known_keys(item, model, warnings) for item in value)
        items.places = value.places
        return items
    if not isinstance(value, Section):
        return value
    fields = {str(field.alias).lower(): field for field in model.model_fields.values()}
    section = Section(value.place)
    for key, item in value.items():
        place = value.places[key]
        if (known := fields.get(key.lower())) is None:
            offer = nearest(key, (str(field.alias) for field in fields.values()), otherwise=" ")
            warnings.append(f"{place}: The key '{key}' is unknown, and ignored. {offer}".strip())
        elif known.alias in section:
            raise ConfigError(f"The key '{known.alias}' appears twice.", where=str(place), cure="Keep one.")
        else:
            for part in _parts_in(known.annotation):
                item = _with_known_keys(item, part, warnings)
            section.put(str(known.alias), item, place)
    return section


def _parts_in(annotation: Any) -> Iterator[type[RulePart]]:
    return (part for part in nested_types(annotation) if isinstance(part, type) and issubclass(part, RulePart))
