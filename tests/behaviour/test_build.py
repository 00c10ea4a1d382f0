"""What `build` asks of an engine: checksums, old versions, and emptying a table."""

HEADERS = {"journal": "operation: append", "stock": "operation: merge, primary_key_columns: [k], incremental: true"}


def write_models(home, columns):
    for name, header in HEADERS.items():
        home.code(f"{name}.sql", f"/*---\ntarget: {{{header}}}\n---*/\nSELECT {columns} FROM clean")


def test_a_build_compares_rows_and_refreshes(home):
    home.put("raw", [{"k": 1, "v": None, "w": 2}])
    home.code("clean.sql", "SELECT k, CAST(v AS bigint) AS v, w, map('a', k) AS m FROM raw")
    write_models(home, "k, v, w, size(m) AS n")
    home.guzzle.build()
    home.code("clean.sql", "SELECT k, CAST(v AS bigint) AS v, w, map('a', k) AS m, 1 AS extra FROM raw")
    assert home.guzzle.build().ran == ["clean"]
    home.code("clean.sql", "SELECT k, w AS v, CAST(v AS bigint) AS w, map('a', k) AS m FROM raw")
    assert len(home.guzzle.build().ran) == 3
    write_models(home, "k, 'new' AS note")
    refresh = home.guzzle.build(*HEADERS, full_refresh=True, yes=True)
    assert [home.rows(table=name) for name in HEADERS] == [[(1, "new")]] * 2
    home.guzzle.command("undo", refresh.job_instance_id, "--yes")
    assert home.guzzle.build().ran == []
    assert home.rows("v", "w", table="journal") == [(None, 2), (2, None)]
