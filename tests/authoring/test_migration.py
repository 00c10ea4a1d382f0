import sqlite3

import pytest

from guzzle_magic import Guzzle, GuzzleError
from support.home import Home, framework

pytestmark = pytest.mark.slow

COPY_ORDERS = """\
    # Loads the day's orders.
    version: 1
    job: {type: ingestion}
    source:
      endpoint: lo_files
      properties:
        source_file_pattern: "orders_${business_date[0..3]}*.csv"   # by year
        num_partitions: 8
    target:
      endpoint: lo_hive
      operation: overwrite
      properties: {table: orders}
"""


@pytest.fixture
def old(tmp_path):
    old = Home(tmp_path / "old")
    old.conf("guzzle", {"stages": ["STG"], "database": {"properties": {"password": "{ENC}c2VjcmV0"}}})
    hive = {"technology": "hive", "database": "shop", "jdbc_url": "jdbc:hive2://h/;PWD=hunter2", "driver_class": "a.B"}
    old.conf("instance/physical-endpoints/ph_hive", hive)
    old.conf(
        "instance/physical-endpoints/inbox", {"technology": "file", "type": "lfs", "path": str(old.root / "data/inbox")}
    )
    old.conf(
        "instance/physical-endpoints/lake",
        {"technology": "delta", "path": str(old.path().parents[1]), "database": "shop"},
    )
    old.conf("default/logical-endpoints/lo_hive", {"technology": "hive"})
    mapping = {"lo_hive": {"physical_endpoint": "ph_hive"}, "lo_files": {"physical_endpoint": "inbox"}}
    old.conf("instance/environments/prod-endpoints", {"endpoint_mapping": mapping})
    return old


def migrate(old, *words):
    return old.guzzle.command("migrate", str(old.root), *words)


def jobs(result):
    return {job["name"]: (job["verdict"], " ".join(job["reasons"])) for job in result.to_json()["jobs"]}


def files(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_the_copy_runs_and_keeps_comments_and_the_old_home_is_only_read(old, tmp_path):
    old.job("orders", COPY_ORDERS)
    old.file("orders_2024.csv", 'id,note\n1,"say \\"hi\\""\n')
    old.conf("default/batch-config/job-groups/g", {"description": "", "properties": {}, "jobs": ["orders"]})
    stages = [
        {"context": {"system": "idle"}, "stages": []},
        {"context": {"system": "a"}, "stages": [{"name": "STG", "job_groups": ["g"]}]},
    ]
    old.conf("default/batch-config/common", {"context_stage_mappings": stages})
    before, new = files(old.root), tmp_path / "new"
    result = migrate(old, f"target={new}", "lake=data/lake")
    assert files(old.root) == before and jobs(result)["orders"][0] == "changed"
    text = (new / "conf/default/jobs/orders.yml").read_text()
    assert text.startswith("# Loads the day's orders.") and "# by year" in text and "num_partitions" not in text
    for line in ("validate", "init batch system=a business_date=2024-03-01", "run stage system=a stage=STG"):
        Guzzle(new, compute="embedded").command(*line.split())
    assert Home(new).rows(table="orders") == [("1", 'say "hi"')]


def test_a_history_ends_its_versions_and_updates_its_rows_as_it_did(old, tmp_path):
    dated = framework(since="w_eff_start_date_ts", until="w_eff_end_date_ts")
    keys = {"primary_key_columns": ["id"], "merge_columns": [], "properties": {"history_columns": ["price"]}}
    old.processing("effective_date_merge", additional_columns=dated, **keys)
    migrate(old, f"target={tmp_path / 'new'}")
    for day, (price, name) in enumerate([(1, "a"), (2, "a"), (2, "b")], 1):
        old.put("src", [{"id": 1, "price": price, "name": name}])
        Guzzle(tmp_path / "new", compute="embedded").run_job("job", business_date=f"2024-03-0{day}")
    assert [(name, str(until)) for name, until in old.rows("name", "until")] == [
        ("a", "2024-03-01 23:59:59"),
        ("b", "None"),
    ]


def test_hive_becomes_the_catalog_and_no_secret_is_copied_or_shown(old, tmp_path):
    erp = {
        "technology": "azuresql",
        "jdbc_url": "jdbc:sqlserver://h;database=d;password=hunter2",
        "password": "{ENC}c2VjcmV0",
    }
    old.conf("instance/physical-endpoints/erp", erp)
    old.conf("instance/physical-endpoints/api", {"technology": "rest", "url": "https://example.com"})
    login = {"uri": "x", "basic_authentication": {"username": "u", "password": "hunter2"}}
    old.job(
        "pull",
        {
            "job": "ingestion",
            "source": {"endpoint": "api", "properties": login},
            "target": {"endpoint": "erp", "properties": {"table": "t"}},
        },
    )
    (old.root / "conf/passphrase").write_text("hunter2")
    old.conf("instance/spark/broken", "token: hunter2\n\t: [")
    result = migrate(old, f"target={tmp_path / 'new'}")
    copied = files(tmp_path / "new")
    assert copied["conf/instance/physical-endpoints/ph_hive.yml"] == b"technology: delta\ndatabase: shop\n"
    assert (
        b"url: jdbc:sqlserver://h;database=d;password=${env:ERP_PASSWORD}"
        in copied["conf/instance/physical-endpoints/erp.yml"]
    )
    assert "Set PULL_PASSWORD" in jobs(result)["pull"][1] and result.to_json()["not_copied"] == ["conf/passphrase"]
    assert not [word for word in ("hunter2", "c2VjcmV0") if word in f"{copied}{result}{result.to_json()}"]


PLAIN = {"target": {"operation": "overwrite"}, "properties": {"format": "parquet"}}
FIXED_ID = {"data_type": {"value": "int", "validate": True}}


@pytest.mark.parametrize(
    ("columns", "options", "verdict", "reason"),
    [
        ({"id": FIXED_ID}, {"reject": {"failure_threshold": 5}}, "same", ""),
        ({"id": FIXED_ID}, {}, "changed", "no `reject` section"),
        ({"id": "int", "name": "string"}, {}, "changed", "does not fit id makes its row invalid"),
        ({"id": {"validate": False, "nullable": False}}, {}, "changed", "rules of id apply"),
        ({}, {"target": {}}, "changed", "is skipped, not appended again"),
        ({}, {"properties": {"format": "parquet", "format_properties": {"row_tag": "a"}}}, "changed", "row_tag"),
        ({}, {"properties": {"format": "parquet", "post_sql": ["DELETE FROM t"]}}, "changed", "after the commit"),
        ({}, {"properties": {"view_id": "7"}}, "unsupported", "Unknown key 'view_id'"),
        ({}, {"pattern": "${business_date.replace('-', '')}"}, "unsupported", "cannot be worked out"),
        ({}, {"source": {"endpoint": "gone"}}, "unsupported", "There is no endpoint 'gone'"),
        ({}, {"source": {"endpoint": "blob"}}, "unsupported", "The endpoint blob is unsupported"),
        ({}, {"source": {"endpoint": "analytics"}}, "unsupported", "The endpoint analytics is unsupported"),
        ({}, {"schema": {"columns": "x"}, "source": {"properties": ["x"]}}, "unsupported", "Expected a section"),
    ],
)
def test_verdicts(old, columns, options, verdict, reason):
    old.conf("instance/physical-endpoints/blob", {"technology": "file", "type": "azure_blob", "path": "/in"})
    old.conf("instance/physical-endpoints/analytics", {"technology": "google_analytics", "key_file": "k"})
    old.ingestion(columns, **PLAIN | options)
    found = jobs(migrate(old))["job"]
    assert found[0] == verdict and reason in found[1]


def test_a_template_may_be_incomplete_and_its_children_take_on_its_changes(old):
    old.job(
        "base", {"job": "ingestion", "source": {"endpoint": "lake", "properties": {"table": "t", "num_partitions": 2}}}
    )
    old.job("child", {"import": {"parent": "base"}, "target": {"endpoint": "lake", "properties": {"table": "out"}}})
    old.job("twice", "job: processing\njob: recon\n")
    found = jobs(migrate(old))
    assert found["base"][0] == "changed" and found["child"][1].startswith("The job base, which it imports, changed.")
    assert found["twice"][0] == "unsupported" and "twice.yml:2" in found["twice"][1]


def test_unknown_columns_are_dropped_only_on_request(old, tmp_path):
    old.processing("append", sql="SELECT 2 AS id, 3 AS extra")
    old.put("out", [{"id": 1}])
    migrate(old, f"target={tmp_path / 'strict'}")
    with pytest.raises(GuzzleError, match="no column for the source's 'extra'"):
        Guzzle(tmp_path / "strict").run_job("job")
    migrate(old, f"target={tmp_path / 'lenient'}", "--drop-unknown-columns")
    assert Guzzle(tmp_path / "lenient").run_job("job").inserted == 1


def test_a_folder_that_holds_anything_is_not_written_to(old):
    with pytest.raises(GuzzleError, match="not an empty folder"):
        migrate(old, f"target={old.root}")


def test_the_conf_folder_is_not_taken_for_a_home_to_be_made(old):
    with pytest.raises(GuzzleError, match="Name the folder that holds Guzzle's conf"):
        old.guzzle.command("migrate", str(old.root / "conf"))


@pytest.fixture
def incremental(old):
    """Guzzle has loaded the north up to id 2 and the south up to id 3."""
    with sqlite3.connect(old.root / "erp.db") as erp:
        erp.execute("CREATE TABLE orders (id integer, region text)")
        erp.executemany("INSERT INTO orders VALUES (?, ?)", [(1, "n"), (2, "n"), (3, "s"), (4, "n"), (5, "s")])
    old.conf("instance/physical-endpoints/erp", {"technology": "jdbc", "jdbc_url": f"jdbc:sqlite:{old.root}/erp.db"})
    increments = {"watermarking_columns": [{"name": "id"}], "watermarking_key_columns": ["region"]}
    source = {
        "endpoint": "erp",
        "properties": {"table": "orders", "filter": "region = '${region}'"},
        "incremental_load": increments,
    }
    old.job(
        "job", {"job": "ingestion", "source": source, "target": {"endpoint": "lake", "properties": {"table": "out"}}}
    )
    old.put("out", [{"id": 1, "region": "n"}, {"id": 2, "region": "n"}, {"id": 3, "region": "s"}])
    export = (
        "Job Name;Region;Column Name;Value;Environment\njob;n;ID;2;prod\njob;s;id;3;PROD\njob;s;id;5;dev\nx;;id;NULL;\n"
    )
    return old.file("watermark.csv", export)


def test_imported_watermarks_let_each_row_load_once(old, incremental, tmp_path):
    result = migrate(old, f"target={tmp_path / 'new'}", f"watermarks={incremental}")
    assert [record["outcome"] for record in result.to_json()["watermarks"]] == ["set", "set"]
    new = Guzzle(tmp_path / "new")
    for _ in range(2):
        for region in "ns":
            new.run_job("job", region=region)
        again = new.command("state", "import", str(incremental), "--yes").to_json()
        assert [record["outcome"] for record in again] == ["kept", "kept"]
    assert old.rows("id") == [(n,) for n in range(1, 6)]


def test_state_import_asks_first_and_names_what_it_cannot_take(old, incremental, tmp_path):
    migrate(old, f"target={tmp_path / 'new'}")
    new = Guzzle(tmp_path / "new")
    assert new.command("state", "import", str(incremental)).question == "Set 2 watermarks?"
    assert not new.command("state", "show", "job", "region=n").watermarks
    for text, message in {
        "job,column,value\njob,id,2\njob,id,3\n": "watermark.csv:3: This is a second value",
        "job,col,value\njob,id,2\n": "One column must hold the column",
        "job,column,value,region\njob,id,two,n\njbo,id,1,\n": "(?s)not a valid.*Did you mean 'job'",
    }.items():
        incremental.write_text(text)
        with pytest.raises(GuzzleError, match=message):
            new.command("state", "import", str(incremental), "--yes")


def test_a_groups_secrets_are_not_copied(old, tmp_path):
    old.job("refresh_token", COPY_ORDERS)
    entries = ["refresh_token", {"refresh_token": {"job_parameters": {"password": "hunter2", "p": "{ENC}c2Vj"}}}]
    old.conf("default/batch-config/job-groups/g", {"jobs": entries})
    assert "Set G_PASSWORD, G_P." in repr(migrate(old, f"target={tmp_path / 'new'}"))
    text = (tmp_path / "new/conf/default/batch-config/job-groups/g.yml").read_text()
    assert text.count("refresh_token") == 2 and "hunter2" not in text and "ENC" not in text


def test_an_external_jobs_secrets_and_a_groups_groovy_are_reported(old, tmp_path):
    call = {"uri": "x?api_key=hunter2", "headers": {"Authorization": "Bearer hunter2"}, "body": "{ENC}c2Vj"}
    old.job("call", {"job": "external", "config": {"endpoint": "api", "properties": call}})
    year = {"job_parameters": {"year": "${business_date.substring(0,4)}"}}
    old.conf("default/batch-config/job-groups/g", {"jobs": [{"call": year}]})
    assert "cannot be worked out" in repr(migrate(old, f"target={tmp_path / 'new'}"))
    text = (tmp_path / "new/conf/default/jobs/call.yml").read_text()
    assert "hunter2" not in text and "ENC" not in text
