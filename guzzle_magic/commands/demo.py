"""A worked example: a small shop, loaded over two days."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from guzzle_magic.commands.base import Arguments, command
from guzzle_magic.commands.dispatch import unless_failed
from guzzle_magic.commands.run_job import RunJobArguments, run_job
from guzzle_magic.commands.sql import SqlArguments, sql
from guzzle_magic.config.home import Home
from guzzle_magic.display.blocks import Block, Code, Grid, Heading, Paragraph
from guzzle_magic.display.results import Result
from guzzle_magic.errors import UsageError
from guzzle_magic.repository.records import COUNTS
from guzzle_magic.runtime.session import Session

TEMPLATE = Path(__file__).with_name("demo_home")
DAYS = ("2024-03-01", "2024-03-02")
JOBS = ("load_customers", "load_orders", "dim_customer", "daily_sales")
QUERIES = {
    "Invalid rows were set aside, as they came": (
        "SELECT _source_file AS file, _position AS line, _validation_error AS reason FROM orders_rejects ORDER BY 1, 2"
    ),
    "The customer dimension keeps its history": (
        "SELECT customer_id, name, city, valid_from, valid_to, is_current FROM dim_customer ORDER BY 1, valid_from"
    ),
    "Sales were merged by day and by the customer's city at the time": "SELECT * FROM daily_sales ORDER BY 1, 2",
}


@dataclass(frozen=True, repr=False)
class Demo(Result):
    home: Path
    runs: Sequence[dict[str, Any]]
    tables: Sequence[Block]

    def to_json(self) -> dict[str, Any]:
        return {"status": "SUCCESS", "home": str(self.home), "runs": self.runs}

    def blocks(self) -> Iterable[Block]:
        yield Heading(f"A small shop in {self.home}", "SUCCESS")
        shown = ("name", "business_date", "status", "seconds", *COUNTS)
        yield Grid.of([{key: run[key] for key in shown} for run in self.runs])
        yield from self.tables
        yield Heading("Next")
        yield Paragraph("The jobs are in conf/default/jobs. From that folder, or with --home, try:")
        yield Code(
            f"guzzle run job load_orders business_date={DAYS[-1]}\n"
            f"guzzle preview job dim_customer business_date={DAYS[-1]}\n"
            'guzzle sql "select * from orders"'
        )


class DemoArguments(Arguments):
    positional = ("dir",)

    dir: str = Field("guzzle_demo", description="Where to build it.")


@command(DemoArguments)
def demo(session: Session, arguments: DemoArguments) -> Result:
    """Build a small shop and run it, rejects and a slowly changing dimension included."""
    root = Home.new(arguments.dir).root
    is_built = (root / "conf/default/jobs/daily_sales.yml").exists() and (root / "data/lake/shop/daily_sales").exists()
    if not is_built:
        if root.exists() and (root.is_file() or any(root.iterdir())):
            raise UsageError("The demo needs a new or empty folder.", where=str(root), cure="Name another.")
        shutil.copytree(TEMPLATE, root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    shop = replace(session, home_path=root, defaults={})
    runs = [
        unless_failed(run_job.handler(shop, RunJobArguments(name=name, parameters={"business_date": day}))).to_json()
        for day in (DAYS[-1:] if is_built else DAYS)
        for name in JOBS
    ]
    tables = [
        block
        for title, query in QUERIES.items()
        for block in (Heading(title), *sql.handler(shop, SqlArguments(query=query)).blocks())
    ]
    return Demo(root, runs, tables)
