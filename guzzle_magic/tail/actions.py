"""Runs a rule's actions. Each is recorded when done, so after a crash only the interrupted one runs again."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from guzzle_magic.errors import GuzzleError, Stopped
from guzzle_magic.tail import messages
from guzzle_magic.tail.destinations import BatchLoad, TailContext, TailDestination
from guzzle_magic.tail.files import FileVersion
from guzzle_magic.tail.rule_files import read_text
from guzzle_magic.tail.rules import FILE_ACTIONS, Action, ActionRequest
from guzzle_magic.tail.storage import resolved
from guzzle_magic.tail.tables import TableId
from guzzle_magic.tail.variables import RuleVariables


class Actions:
    def __init__(self, tail: TailContext, destination: TailDestination, work: BatchLoad) -> None:
        self._tail, self._storage, self._destination, self._work = tail, tail.storage, destination, work
        self._files: list[FileVersion] = []

    def on_success(self) -> None:
        rule, batch = self._work.rule, self._work.batch
        # If the rows were already loaded, only the actions that move or delete the files are still due.
        actions = [action for action in rule.on_success if action.takes_loaded_files or not batch.is_repeat]
        self._start(actions, "success", batch.good_files)

    def on_bad_files(self) -> None:
        batch = self._work.batch
        reasons = "\n".join(f"{url}: {reason}" for url, (_, reason) in batch.refused.items())
        self._start(self._work.rule.on_failure, "quarantine", batch.bad_files, reasons)

    def on_failed_load(self, error: GuzzleError) -> None:
        try:
            self._start(self._work.rule.on_failure, "failure", self._work.batch.good_files, str(error))
        except GuzzleError as second:
            self._tail.report.warn(f"OnFailure failed too: {second}")

    def on_group_done(self) -> None:
        if group := self._work.rule.group:
            self._run(group.on_done, "done", self._work.variables.with_values(Error="", Response=""))

    def _start(self, actions: Sequence[Action], step: str, files: list[FileVersion], error: str = "") -> None:
        if actions and files:
            self._files = self._destination.loaded_as(self._work, files)
            urls, source = ",".join(file.url for file in self._files), files[0].url
            bucket = source.split("/")[2] if source.startswith("gs://") else ""
            values = {"URLs": urls, "LoadURIs": urls, "Source": source, "Error": error, "Response": ""}
            self._run(actions, step, self._work.variables.with_values(TriggerBucket=bucket, **values))

    def _run(self, actions: Sequence[Action], parent: str, variables: RuleVariables) -> None:
        done = self._work.batch.steps_done
        for number, action in enumerate(actions):
            step = f"{parent}_{number}"
            if step in done or not self._is_wanted(action, variables):
                continue
            self._tail.pause()
            self._tail.debug(f"action {action.action}")
            try:
                response = self._do(action, step, variables)
            except Stopped:
                raise
            except GuzzleError as error:
                self._run(action.after_failure, f"{step}_failure", variables.with_values(Error=str(error)))
                raise GuzzleError(str(error), where=f"action {action.action}") from error
            self._run(action.after_success, f"{step}_success", variables.with_values(Response=response))
            done.append(step)
            self._work.save()

    def _is_wanted(self, action: Action, variables: RuleVariables) -> bool:
        tables = [action.when.exists, action.request.table if action.action == "tableExists" else ""]
        return all(self._destination.has_table(TableId.parse(variables.in_text(name))) for name in tables if name)

    def _do(self, action: Action, step: str, variables: RuleVariables) -> str:
        name, request = action.action, action.request
        if name == "call":
            return messages.call(self._tail.google, request, variables, self._text_at(request.body_url, variables))
        if name == "notify":
            messages.notify(request, variables)
        elif name == "push":
            messages.push(self._tail.google, request, variables)
        elif name in FILE_ACTIONS:
            for file in self._files if action.takes_loaded_files else self._named_files(request, variables):
                self._move_or_delete(file, request, variables)
        elif name != "tableExists":
            sql = variables.in_sql(request.sql or self._text_at(request.sql_url, variables))
            self._destination.act(replace(self._work, variables=variables), action, sql, step)
        return ""

    def _move_or_delete(self, file: FileVersion, request: ActionRequest, variables: RuleVariables) -> None:
        if request.dest_url and self._storage.is_current(file):
            folder = resolved(variables.in_path(request.dest_url))
            self._storage.keep(file, folder if request.is_dest_absolute_url else folder + file.path)
        self._storage.at(file.url).delete(file)

    def _named_files(self, request: ActionRequest, variables: RuleVariables) -> list[FileVersion]:
        files = []
        for name in filter(None, (*request.urls, *request.source_urls, request.source_url)):
            if name in ("$LoadURIs", "$URLs"):
                files += self._files
            elif file := self._storage.at(url := resolved(variables.in_path(name))).find(url):
                files.append(file._replace(path=re.sub("^gs://[^/]*", "", url)))
        return files

    def _text_at(self, location: str, variables: RuleVariables) -> str:
        """A relative path starts at the rule's folder."""
        if not location:
            return ""
        location = variables.in_path(location)
        if "://" not in location and not location.startswith("~"):
            location = posixpath.join(posixpath.dirname(self._work.rule.info.url), location)
        return read_text(self._storage, location)
