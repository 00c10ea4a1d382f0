"""A shop's home with some history, and a day's work in it that uses each command once."""

import json
import os
import shlex
import shutil
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from unittest.mock import patch

from guzzle_magic import Guzzle
from guzzle_magic.commands.demo import JOBS, TEMPLATE
from guzzle_magic.commands.parser import find_command
from guzzle_magic.plugins.registry import COMMANDS

ORDERS, CUSTOMERS, REPORTS, PAST_DAYS = 10_000, 1000, 50, 10
NOT_LOCAL = {"bundle adopt", "bundle plan", "bundle publish", "load", "notify test", "serve", "sync atlas"}
# A line's standard input follows its `<`.
WORK = """
help
plugins
ui run
demo ../demo-{day}
init home ../home-{day}
init editor
init repository
migrate . target=../migrated/{day}
git init
git branch day-{day} --create
job report_0 < {report}
config save job report_1 < {report}
git status
git diff
git commit {day}
git log
config list job
config show job load_orders
config parameters job_group sales
config try endpoint lake
jobs
validate
test
lineage daily_sales.revenue
tables
docs out/{day}/catalog.html
export job_metadata target=out/{day}
export column_metadata target=out/{day}
export excel out/{day}/jobs.xlsx
import excel out/{day}/jobs.xlsx
bundle preview sql_server --input-config tables.csv --settings targets.yml
bundle generate sql_server --input-config tables.csv --settings targets.yml --output-dir out/{day}/pipelines
bundle jobs output_dir=out/{day}/jobs
browse inbox
sample inbox orders_{day}.csv
preview job load_orders business_date={day}
preview job_group sales
run job load_orders business_date={day}
undo {run} --yes
init batch system=shop business_date={day}
run stage system=shop
replay shop from={day} --yes
run job_group reports business_date={day}
sql 'SELECT city, sum(revenue) AS revenue FROM daily_sales GROUP BY city' endpoint=lake
diff dim_customer endpoint=lake
diff job dim_customer against=prod
rejects show load_orders
rejects export load_orders run={run} file=out/{day}/rejects.xlsx
rejects retry load_orders run={run}
runs
batches
show timeline {run}
show trend load_orders
init batch system=spare business_date={day}
stop {batch}
skip batch {batch} --yes
state set load_stock id=1
state show load_stock
state mark-loaded load_stock
state reset load_stock --yes
state import watermarks.csv --yes
tail -s data/drops/{day} -d tailed -a --endpoint lake environment=dev
upload templates
upload add budget budget.csv --again
upload show {upload}
upload reject {upload}
upload approve {colleagues_upload}
upload load {upload}
uploads
schedules
notify deadlines
token create user-{day} role=reader
token list
token revoke user-{day}
""".strip().splitlines()
FILES = {
    "conf/instance/physical-endpoints/prod_lake.yml": "{technology: delta, path: data/prod, database: shop}",
    "conf/instance/physical-endpoints/erp.yml": "{technology: database, url: 'sqlite:///erp.db'}",
    "conf/default/logical-endpoints/lake.yml": "{technology: delta}",
    "conf/instance/environments/dev.yml": "endpoint_mapping: {lake: {physical_endpoint: lake}}",
    "conf/instance/environments/prod.yml": "endpoint_mapping: {lake: {physical_endpoint: prod_lake}}",
    "conf/default/jobs/load_stock.yml": """{job: ingestion,
        source: {endpoint: erp, properties: {table: stock}, incremental_load: {watermarking_columns: [id]}},
        target: {endpoint: lake, operation: merge, primary_key_columns: id, properties: {table: stock}}}""",
    "conf/default/jobs/load_budget.yml": """{job: ingestion,
        source: {endpoint: inbox, properties: {source_file_pattern: budget.csv}},
        target: {endpoint: lake, operation: overwrite, properties: {table: budget}}}""",
    "conf/default/batch-config/job-groups/sales.yml": f"{{auto_dependency: true, jobs: {list(JOBS)}}}",
    "conf/default/batch-config/job-groups/reports.yml": "{parallel: 2, jobs: [report_0, report_1, report_2]}",
    "conf/default/batch-config/common.yml": """context_stage_mappings: [
        {context: {system: shop}, stages: [{name: LOAD, job_groups: [sales]}]},
        {context: {system: spare}, stages: [{name: LOAD, job_groups: [reports]}]}]""",
    "conf/default/tests/dim_customer.yml": """tests: {first_version: {
        given: {customers: [{customer_id: 1, name: Ann, city: Oslo}]}, expect: {dim_customer: [{city: Oslo}]}}}""",
    "conf/uploads/budget.yml": "{job: load_budget, approval: true}",
    "conf/schedules/nightly.yml": "{cron: 30 2 29 2 *, job_group: reports, environment: dev}",
    "conf/databricks-jobs.yml": """{name: shop, schedules: [{job_group: sales, schedule: 0 7 * * *}],
        targets: {dev: {workspace_host: 'https://dev.example.com', repository: {schema: dev.guzzle}}}}""",
    "targets.yml": "targets: {dev: {workspace_host: 'https://dev.example.com'}}",
    "tables.csv": "project_name,source_database,source_schema,source_table_name,target_catalog,target_schema,"
    + "connection_name\n"
    + "".join(f"shop,erp,dbo,table_{n},lake,raw,erp_link\n" for n in range(200)),
    "budget.csv": "team,amount\n" + "".join(f"Team {n},{n}000\n" for n in range(200)),
    "watermarks.csv": "job,column,value\nload_stock,id,500\n",
}


class Shop:
    def __init__(self, home):
        self.home, self.day = home, date(2024, 1, 1)
        self.guzzle = Guzzle(shutil.copytree(TEMPLATE, home, ignore=shutil.ignore_patterns("data")), "dev")
        for name, text in (FILES | {f"conf/default/jobs/report_{n}.yml": report(n) for n in range(REPORTS)}).items():
            self._write(name, text)
        with closing(sqlite3.connect(home / "erp.db")) as erp, erp:
            erp.execute("CREATE TABLE stock (id INTEGER, qty INTEGER)")
            erp.executemany("INSERT INTO stock VALUES (?, ?)", ((n, n % 7) for n in range(1000)))
        self.guzzle.run_job("load_stock")
        for _ in range(PAST_DAYS):
            self._start_day()
            self.guzzle.init_batch(system="shop", business_date=self.day)
        self.guzzle.run_stage(system="shop")
        Guzzle(home, "prod").run_job_group("sales", business_date=self.day)

    def days_work(self):
        """Yields each command's name, words and standard input. Each must have run before the next is asked for."""
        self._start_day()
        for line in WORK:
            line, _, cell = line.format_map(self).partition(" < ")
            name, _ = find_command(words := shlex.split(line))
            command = COMMANDS.load(name)
            if not command.parser and {"environment", "parameters"} & set(command.arguments.model_fields):
                words.append("environment=dev")
            yield name, words, cell or None

    def __getitem__(self, placeholder):
        def latest(*words):
            return self.guzzle.command(*words, "limit=1").to_json()[0]

        match placeholder:
            case "day":
                return self.day
            case "report":
                return report(self.day.toordinal())
            case "run":
                return latest("runs", "name=load_orders")["job_instance_id"]
            case "batch":
                return latest("batches", "system=spare")["batch_id"]
            case "colleagues_upload":
                with patch.dict(os.environ, JUPYTERHUB_USER="colleague"):
                    self.guzzle.command("upload", "add", "budget", f"{self.home}/budget.csv", "--again")
        return latest("uploads")["upload_id"]

    def _start_day(self):
        """One order in 100 is invalid, and one customer in 20 moves."""
        self.day += timedelta(1)
        day, number = self.day, self.day.toordinal()
        orders = "order_id,customer_id,ordered_on,amount\n" + "".join(
            f"{number * ORDERS + n},{n % CUSTOMERS},{day},{n % 997 if n % 100 else -1}.50\n" for n in range(ORDERS)
        )
        customers = "".join(f"{n},Shop {n},Town {(n + number) // 20 % 40}\n" for n in range(CUSTOMERS))
        self._write(f"data/inbox/orders_{day}.csv", orders)
        self._write(f"data/inbox/customers_{day}.csv", f"customer_id,name,city\n{customers}")
        os.utime(self._write(f"data/drops/{day}/orders.csv", orders), (1e9, 1e9))  # Old enough to count as whole.

    def _write(self, name, text):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path


def report(number):
    sql = f"SELECT ordered_on, count(*) AS orders, sum(amount) AS revenue FROM orders WHERE amount > {number % 900}"
    source = {"endpoint": "lake", "properties": {"sql": f"{sql} GROUP BY ordered_on"}}
    target = {"endpoint": "lake", "operation": "overwrite", "properties": {"table": "${job_config_name}"}}
    return json.dumps({"job": "processing", "source": source, "target": target})
