from support.governance import external


def test_a_sql_script_runs_on_its_endpoint(home):
    home.put("out", [{"name": "it's"}, {"name": "other"}])
    lake = {"technology": "delta", "path": "data/lake", "database": "shop"}
    external(home, lake, script="DELETE FROM out WHERE name = '${name}'; INSERT INTO out VALUES ('new' || ${n})")
    home.guzzle.preview_job("job", name="it's", n=1)
    home.guzzle.run_job("job", name="it's", n=1)
    assert home.rows() == [("new1",), ("other",)]
    external(home, lake, notebook="x.ipynb")
    home.fails("does not take notebook")
