"""A job's descriptions become its table's comments."""

ODD = """It's "<b>" \\ é\nand more"""


def describe(home, operation, sql, description, name="job", properties=None, **columns):
    target = {"operation": operation, "column_descriptions": columns, "endpoint": "lake"}
    target |= {"properties": {"table": "out", **(properties or {})}}
    target |= {"primary_key_columns": ["id"]} if operation == "merge" else {}
    source = {"endpoint": "lake", "properties": {"sql": sql}}
    home.job(name, {"job": {"type": "processing", "description": description}, "source": source, "target": target})


def test_comments_follow_edits_and_outlast_new_columns_merges_and_undo(home):
    describe(home, "overwrite", "SELECT 1 AS id, 'a' AS v", ODD, ID=ODD, v="Value", gone="?")
    first = home.run()
    assert home.comments() == {"": ODD, "id": ODD, "v": "Value"}
    assert "no column 'gone' to describe" in first.run.message

    before = home.version()
    describe(
        home, "overwrite", "SELECT 2 AS n, 1 AS id, 'a' AS v", ODD, "job", {"overwrite_schema": True}, id=ODD, v="Value"
    )
    home.run()
    assert (home.comments(), home.version()) == ({"": ODD, "id": ODD, "v": "Value"}, before + 1)

    describe(home, "merge", "SELECT 3 AS n, 1 AS id, 'b' AS v", "Edited", id="Key", n="Number")
    merged = home.run()
    assert home.comments() == {"": "Edited", "id": "Key", "n": "Number"}
    home.guzzle.command("undo", str(merged.run.job_instance_id), "--yes")
    assert (home.rows(), home.comments()) == ([(2, 1, "a")], {"": ODD, "id": ODD, "v": "Value"})
