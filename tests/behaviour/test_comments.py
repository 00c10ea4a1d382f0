"""A job's descriptions become its table's comments."""

from deltalake import DeltaTable

ODD = """It's "<b>" \\ é\nand more"""


def comments(home, table="out"):
    stored = DeltaTable(home.path(table))
    found = {"": stored.metadata().description} | {f.name: f.metadata.get("comment") for f in stored.schema().fields}
    return {name: text for name, text in found.items() if text}


def describe(home, operation, sql, description, name="job", properties=None, **columns):
    target = {"operation": operation, "column_descriptions": columns, "endpoint": "lake"}
    target |= {"properties": {"table": "out", **(properties or {})}}
    target |= {"primary_key_columns": ["id"]} if operation == "merge" else {}
    source = {"endpoint": "lake", "properties": {"sql": sql}}
    home.job(name, {"job": {"type": "processing", "description": description}, "source": source, "target": target})


def test_comments_follow_edits_and_outlast_new_columns_merges_and_undo(home):
    describe(home, "overwrite", "SELECT 1 AS id, 'a' AS v", ODD, ID=ODD, v="Value", gone="?")
    first = home.run()
    assert comments(home) == {"": ODD, "id": ODD, "v": "Value"}
    assert "no column 'gone' to describe" in first.run.message

    before = home.version()
    describe(
        home, "overwrite", "SELECT 2 AS n, 1 AS id, 'a' AS v", ODD, "job", {"overwrite_schema": True}, id=ODD, v="Value"
    )
    home.run()
    assert (comments(home), home.version()) == ({"": ODD, "id": ODD, "v": "Value"}, before + 1)

    describe(home, "merge", "SELECT 3 AS n, 1 AS id, 'b' AS v", "Edited", id="Key", n="Number")
    merged = home.run()
    assert comments(home) == {"": "Edited", "id": "Key", "n": "Number"}
    home.guzzle.command("undo", str(merged.run.job_instance_id), "--yes")
    assert (home.rows(), comments(home)) == ([(2, 1, "a")], {"": ODD, "id": ODD, "v": "Value"})


def test_a_build_sets_edited_comments_and_runs_nothing(home):
    def write(text):
        home.code(
            "out.sql",
            f"/*---\ndescription: {text}\ncolumns: {{id: {text}}}\ntarget: {{operation: append}}\n---*/\nSELECT id FROM src",
        )

    home.put("src", [{"id": 1}])
    write("One")
    home.code("log.sql", "/*---\ntarget: {operation: append}\n---*/\nSELECT id FROM out")
    home.guzzle.build()
    write("Two")
    edited = home.guzzle.build()
    assert (edited.ran, comments(home)) == ([], {"": "Two", "id": "Two"})
    assert "full-refresh" not in repr(edited)
    versions = home.version(), home.version("log")
    assert (home.guzzle.build().ran, home.version(), home.version("log")) == ([], *versions)
    assert home.rows() == home.rows(table="log") == [(1,)]
