"""The Delta repository's locks. Each Leases object stands for one process."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from guzzle_magic.errors import GuzzleError
from guzzle_magic.repository.leases import Leases
from guzzle_magic.repository.spark_schema import SparkSchema


@pytest.fixture(scope="module")
def schema(spark, tmp_path_factory):
    schema = SparkSchema(spark, "leases", str(tmp_path_factory.mktemp("leases")))
    schema.create([])
    return schema


def test_of_several_claims_at_once_one_wins(schema):
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda leases: leases._claim("wanted"), [Leases(schema, 10**6) for _ in range(3)])) == 1


def test_a_lease_lasts_while_renewed_and_its_holder_learns_when_it_is_lost(schema):
    first, second = Leases(schema, 10**6), Leases(schema, 10**6)
    run_out = f"UPDATE {schema.leases} SET expires = 0 WHERE name LIKE 'it_s'"
    with first.hold("it's", pytest.fail):
        schema.run(run_out)
        first._renew()
        first.confirm()
        assert second.is_held("it's")
        schema.run(run_out)
        assert second._claim("it's")
        first._renew()
        with pytest.raises(GuzzleError, match="could not be renewed"):
            first.confirm()
    assert Leases(schema).is_held("it's")


def test_renewal_goes_on_by_itself(schema):
    leases = Leases(schema, 6)
    with leases.hold("long", pytest.fail):
        (deadline,) = leases._safe_until.values()
        patience = time.monotonic() + 600
        while max(leases._safe_until.values()) <= deadline:
            assert time.monotonic() < patience
            time.sleep(0.05)
