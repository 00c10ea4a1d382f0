import pytest
from connectors.datastores.test_object_stores import bucket, names, scheme, server  # noqa: F401


@pytest.mark.slow
def test_a_table_is_restored_or_emptied_and_its_files_come_back(home, bucket):  # noqa: F811
    def ids():
        return [row["id"] for row in home.guzzle.sql("SELECT id FROM out ORDER BY 1").to_json()]

    home.ingestion({"id": "int"}, properties={"processed_file_path": "done"})
    runs = []
    for number in (1, 2):
        bucket.put_object(Key=f"inbox/{number}.csv", Body=f"id\n{number}\n")
        runs.append(home.run().job_instance_id)
    for left in ([1], []):
        home.guzzle.command("undo", runs.pop(), "--yes")
        assert ids() == left
    assert names(bucket, "inbox/") == ["1.csv", "2.csv"]
    home.run()
    assert ids() == [1, 2]
