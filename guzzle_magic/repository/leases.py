"""Locks for the Delta repository: rows that expire unless their holder keeps renewing them."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from guzzle_magic.errors import GuzzleError
from guzzle_magic.repository.backend import unusable
from guzzle_magic.repository.spark_schema import SparkSchema
from guzzle_magic.sql.quoting import literal

LEASE_SECONDS = 300
POLL_SECONDS = 1
_NOW = "unix_seconds(current_timestamp())"


class Leases:
    def __init__(self, schema: SparkSchema, seconds: int | None = None) -> None:
        self._schema, self._table, self._seconds = schema, schema.leases, seconds or LEASE_SECONDS
        self._holders: dict[str, str] = {}
        """The holder id of each lock that this process has."""
        self._safe_until: dict[str, float] = {}
        """Each holder's deadline for writing. It is well before the expiry, to allow for slow writes and clock skew."""
        self._changing = threading.Lock()
        self._is_renewing = False

    @contextmanager
    def hold(self, name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
        while not self._claim(name):
            while_waiting()
            while self.is_held(name):
                time.sleep(POLL_SECONDS)
                while_waiting()
        try:
            yield
        finally:
            with self._changing, suppress(GuzzleError):  # Then it expires.
                holder = self._holders.pop(name)
                del self._safe_until[holder]
                self._schema.run(f"DELETE FROM {self._table} WHERE holder = '{holder}'")

    def is_held(self, name: str) -> bool:
        return name in self._holders or bool(
            self._schema.run(f"SELECT 1 FROM {self._table} WHERE name = {literal(name)} AND expires > {_NOW}")
        )

    def confirm(self) -> None:
        if any(deadline < time.time() for deadline in list(self._safe_until.values())):
            raise unusable(self._schema.name, "this run's lease could not be renewed in time")

    def forget(self, name: str) -> None:
        """A released lease leaves nothing behind, and a dead run's is one row."""

    def _claim(self, name: str) -> bool:
        with self._changing:
            if name in self._holders:
                return False
            holder, deadline = uuid.uuid4().hex, self._deadline()
            claim = f"SELECT {literal(name)} AS name, '{holder}' AS holder, {_NOW} + {self._seconds} AS expires"
            (outcome,) = self._schema.run(
                f"MERGE INTO {self._table} t USING ({claim}) s ON t.name = s.name"
                f" WHEN MATCHED AND t.expires <= {_NOW} THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
            )
            if not outcome.num_affected_rows:
                return False
            self._holders[name], self._safe_until[holder] = holder, deadline
            if not self._is_renewing:
                self._is_renewing = True
                threading.Thread(target=self._keep_renewing, name="guzzle-leases", daemon=True).start()
            return True

    def _keep_renewing(self) -> None:
        while True:
            time.sleep(self._seconds / 6)
            with self._changing, suppress(GuzzleError):  # `confirm` tells if this keeps failing.
                if not self._holders:
                    self._is_renewing = False
                    return
                self._renew()

    def _renew(self) -> None:
        deadline, holders = self._deadline(), ", ".join(map(literal, self._safe_until))
        (outcome,) = self._schema.run(
            f"UPDATE {self._table} SET expires = {_NOW} + {self._seconds} WHERE holder IN ({holders})"
        )
        # A lease that another process has claimed meanwhile has another holder id, and is not counted.
        is_whole = outcome.num_affected_rows == len(self._safe_until)
        self._safe_until = dict.fromkeys(self._safe_until, deadline if is_whole else 0)

    def _deadline(self) -> float:
        # By the wall clock, which also counts the time that a machine was suspended.
        return time.time() + self._seconds * 2 / 3
