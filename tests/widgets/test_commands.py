"""The commands that the forms are built on."""

import bz2
import random
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.frontends.command_line import join_words, split_words

ORDERS = "id,code,day,amount,ok,at\n" + "".join(
    f"{n},00{n},2024-03-1{n},{amount},true,2024-03-01 10:00:0{n}\n"
    for n, amount in enumerate(["1.50", "2", "3.25", "x"])
)


def proposed(home, name="a.csv", *words):
    return {
        c["name"]: c["data_type"] for c in home.guzzle.command("sample", "inbox", name, *words).to_json()["columns"]
    }


def test_sample_proposes_the_type_that_all_values_fit(home):
    home.file("a.csv", ORDERS)
    assert list(proposed(home).values()) == ["bigint", "string", "date", "string", "boolean", "timestamp"]
    assert (
        "amount: It stays text, since double fits only 3 of 4 values. If the others mean NULL, set null_values."
        in str(home.guzzle.command("sample", "inbox", "*.csv"))
    )


def test_sample_reads_files_as_people_save_them(home):
    home.file("a.csv", "Report\n\nDay;Unit Price;Ratio;Blank\n13.03.2024;1.234,50;0,125;\n01.04.2024;2,00;1,5;\n")
    assert proposed(home) == {"Day": "date", "Unit Price": "double", "Ratio": "double", "Blank": "string"}


def test_sample_names_a_record_that_it_cannot_read(home):
    home.file("a.jsonl", '{"id": 1}\n{"id": \n{"id": 3}\n')
    home.file("a.csv", "id,name\n1,a\n2,b,c\n3,d\n")
    assert "reject record 2: not a JSON object" in str(home.guzzle.command("sample", "inbox", "a.jsonl"))
    assert "reject line 3: expected 2 fields" in str(home.guzzle.command("sample", "inbox", "a.csv"))


def test_sample_knows_a_packed_files_format(home):
    home.file("a.2024.jsonl.bz2", bz2.compress(b'{"id": 1}\n'))
    assert home.guzzle.command("sample", "inbox", "a.*").format == "json"


def test_sample_does_not_guess_between_day_and_month(home):
    home.file("a.csv", "day\n01/02/2024\n03/04/2024\n")
    assert proposed(home) == {"day": "string"}
    assert "date_format" in str(home.guzzle.command("sample", "inbox", "a.csv"))
    assert proposed(home, "a.csv", "options={date_format: dd/MM/yyyy}") == {"day": "date"}


def test_sample_and_browse_know_json_and_tables(home):
    home.file("sub/a.jsonl", '{"n": 1, "tags": ["x"]}\n')
    home.put("t", [(1,)], {"id": pa.int32()})
    assert proposed(home, "sub/a.jsonl") == {"n": "bigint", "tags": "array<string>"}
    assert home.guzzle.command("sample", "lake", "t").to_json()["rows"] == [(1,)]
    assert home.guzzle.command("browse", "inbox").to_json() == [{"name": "sub/a.jsonl", "kind": "file"}]
    assert home.guzzle.command("browse", "lake").to_json() == [{"name": "t", "kind": "table"}]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("inbox", "none.csv"), "No file matches"),
        (("inbox", "empty.csv"), "empty"),
        (("inbox", "../../conf/*"), "out of its endpoint"),
        (("inbox", "latin.csv"), "charset"),
        (("lake", "none"), "no such table"),
    ],
)
def test_sample_says_what_is_wrong(home, words, message):
    home.file("empty.csv", "")
    home.file("latin.csv", b"name\nJos\xe9\n")
    with pytest.raises(GuzzleError, match=message):
        home.guzzle.command("sample", *words)


def test_save_refuses_a_stale_revision_a_taken_name_and_a_path(home):
    path = home.conf("instance/physical-endpoints/inbox", "technology: file\npath: a\n")
    revision = home.guzzle.command("config", "show", "endpoint", "inbox").revision
    path.write_text("technology: file\npath: theirs\n")
    for name, given, message in [
        ("inbox", revision, "changed on disk"),
        ("inbox", "new", "already"),
        ("../x", "new", "plain"),
    ]:
        with pytest.raises(GuzzleError, match=message):
            home.guzzle.command(
                "config", "save", "endpoint", name, f"revision={given}", cell="{technology: file, path: b}"
            )
    assert path.read_text() == "technology: file\npath: theirs\n"


def test_save_keeps_windows_line_ends_and_writes_nothing_with_a_mistake(home):
    path = home.conf("instance/physical-endpoints/inbox", "")
    path.write_bytes(b"# Ours\r\ntechnology: file\r\npath: a\r\n")
    with pytest.raises(GuzzleError) as caught:
        home.guzzle.command("config", "save", "endpoint", "inbox", cell="technology: file\npth: b")
    assert caught.value.result.to_json()["mistakes"] == [
        {"key": "pth", "message": "Unknown key 'pth'. Did you mean 'path'?"}
    ]
    home.guzzle.command("config", "save", "endpoint", "inbox", cell="technology: file\npath: b")
    assert path.read_bytes() == b"# Ours\r\ntechnology: file\r\npath: b\r\n"


@pytest.mark.parametrize(
    "line",
    [
        "db_password: hunter2",
        "apiKey: hunter2",
        "fs.azure.account.key.store: hunter2",
        "url: postgresql://me:hunter2@db/x",
        "url: sc://host:443/;token=hunter2;x=1",
        "url: jdbc:sqlserver://db;user=me;password=hunter2",
    ],
)
def test_a_written_password_is_hidden_and_survives_a_save(home, line):
    path = home.conf("instance/environments/dev", f"custom_parameters:\n  {line}\n  token: ${{env:T}}\n")
    shown = home.guzzle.command("config", "show", "environment", "dev")
    assert "hunter2" not in f"{shown} {shown.to_json()}"
    assert "${env:T}" in str(shown)
    home.guzzle.command("config", "save", "environment", "dev", cell=shown.blocks()[1].text + "timezone: Asia/Tokyo")
    assert path.read_text() == f"custom_parameters:\n  {line}\n  token: ${{env:T}}\ntimezone: Asia/Tokyo\n"


def test_try_connects_to_a_draft_and_to_an_environments_endpoints(home):
    home.file("a.csv", "x\n")
    draft = home.guzzle.command("config", "try", "endpoint", "other", cell="{technology: file, path: data/inbox}")
    assert "It holds 1 file: a.csv." in str(draft)
    assert not (home.root / "conf/instance/physical-endpoints/other.yml").exists()
    home.conf("instance/physical-endpoints/gone", {"technology": "file", "path": "nowhere"})
    home.conf("instance/environments/dev", {"endpoint_mapping": {"in": "gone", "out": "lake"}})
    with pytest.raises(GuzzleError, match="folder does not exist") as caught:
        home.guzzle.command("config", "try", "environment", "dev")
    assert [attempt.status for attempt in caught.value.result.attempts] == ["FAILED", "SUCCESS"]


def test_try_reaches_a_database_and_says_when_it_contacted_nothing(home):
    with closing(sqlite3.connect(home.root / "a.db")) as database:
        database.execute("CREATE TABLE t (id int)")
    values = f"{{technology: database, url: 'sqlite:///{home.root / 'a.db'}'}}"
    assert "It holds 1 table: t." in str(home.guzzle.command("config", "try", "endpoint", "db", cell=values))
    assert "not contacted" in str(home.guzzle.command("config", "try", "endpoint", "sh", cell="technology: shell"))


def test_try_asks_a_compute(home, spark):
    assert "Spark answered" in str(home.guzzle.command("config", "try", "compute", "new", cell="description: local"))


def test_parameters_are_found_through_groups_endpoints_and_defaults(home):
    home.conf("instance/environments/dev", {"custom_parameters": {"region": "${zone}-1", "token": "hunter2"}})
    home.conf("instance/physical-endpoints/inbox", {"technology": "file", "path": "data/${folder}"})
    home.ingestion(
        pattern="${date_format(business_date, 'yyyy') + region}${table}${system}${token}${env:X}\\${no}${batch_id}"
    )
    home.conf("default/batch-config/job-groups/g", {"jobs": [{"job": {"job_parameters": {"table": "${prefix}t"}}}]})
    stages = [{"name": "STG", "job_groups": ["g"]}]
    home.conf(
        "default/batch-config/common", {"context_stage_mappings": [{"context": {"system": "a"}, "stages": stages}]}
    )

    def found(*words):
        return {p["name"]: p["default"] for p in home.guzzle.command("config", "parameters", *words).to_json()}

    shared = {"region": "${zone}-1", "zone": None, "folder": None, "token": "<hidden-1>"}
    assert found("job", "job") == shared | dict.fromkeys(["business_date", "table", "system"])
    assert found("job_group", "g") == shared | dict.fromkeys(["business_date", "prefix", "system"])
    assert found("stage", "STG") == shared | {"prefix": None}


def test_a_line_splits_into_the_words_it_was_joined_from():
    chance = random.Random(6)
    for _ in range(2000):
        words = ["".join(chance.choices("ab=\"' #{};?\\$é", k=chance.randrange(7))) for _ in range(3)]
        assert split_words(line := join_words([*words, "{{x}}"][:: chance.choice([1, -1])]), {}) in (
            [*words, "{{x}}"],
            ["{{x}}", *words[::-1]],
        )
        assert not line.endswith(("?", "\\"))


def test_help_gives_the_flags_of_a_command_that_keeps_another_tools(home):
    assert "--input-config" in str(home.guzzle.command("help", "bundle", "generate"))
    assert str(home.guzzle.command("help", "tail")) == str(home.guzzle.command("tail", "--help"))
