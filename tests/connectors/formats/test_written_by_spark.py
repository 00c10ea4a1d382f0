"""Files as real Spark writes them, read by the embedded engine."""

from datetime import date, datetime

import pytest

ROWS = """SELECT * FROM VALUES (1, DATE '0001-01-01', TIMESTAMP '1000-01-01 10:00:00Z', DATE '2025-01-01'),
                              (2, DATE '1000-01-01', TIMESTAMP '2024-03-01 12:00:00Z', DATE '2025-01-02')
          AS rows(id, born, at, day)"""
LEGACY = {
    "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
    "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
    "spark.sql.session.timeZone": "UTC",
}


@pytest.mark.parametrize(("format_", "settings"), [("parquet", {}), ("parquet", LEGACY), ("orc", {})])
def test_early_dates_instants_and_partitions(home, spark, format_, settings):
    session = spark.newSession()
    for name, value in settings.items():
        session.conf.set(name, value)
    rows = session.sql(ROWS).drop(*["at"] * (format_ == "orc"))
    rows.write.partitionBy("day").format(format_).save(str(home.root / "data/inbox/t"))
    home.conf("instance/environments/dev", {"timezone": "Asia/Tokyo"})
    home.ingestion(pattern=f"t/**/*.{format_}")
    home.run()
    assert home.rows("born", "day") == [(date(1, 1, 1), date(2025, 1, 1)), (date(1000, 1, 1), date(2025, 1, 2))]
    if format_ == "parquet":
        assert home.rows("at") == [(datetime(1000, 1, 1, 10),), (datetime(2024, 3, 1, 12),)]
