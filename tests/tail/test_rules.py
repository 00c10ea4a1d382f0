"""Flags, rule files and expressions. Nothing here loads a file or has credentials."""

import pytest

from guzzle_magic import GuzzleError
from guzzle_magic.tail.variables import RuleVariables

ORDERS = """
when: {prefix: /shop/orders/, SUFFIX: .json}
Async: true
Batch: {Window: {DurationInSec: 120}, RollOver: true, BaseURL: gs://old}
Dest:
  Table: sales.orders
  Pattern: '/shop/orders/([a-z]+)/'
  Parameters: [{Name: Country, Expression: $1}]
  Transient: {Dataset: temp}
  UniqueColums: [order_id]
  Transform: {Country: "'$Country'"}
OnSuccess: [{Action: delete}]
"""


def check(home, text, *flags):
    (path := home.root / "orders.yaml").write_text(text)
    return home.guzzle.command("tail", "-V", f"-r={path}", *flags)


def test_a_rule_is_printed_under_its_proper_keys_with_warnings_for_stray_ones(home):
    result = check(home, ORDERS).to_json()
    (rule,) = result["rules"]
    assert rule["When"] == {"Prefix": "/shop/orders/", "Suffix": ".json"}
    assert (rule["Dest"]["Transform"], rule["Info"]["Workflow"]) == ({"Country": "'$Country'"}, "orders")
    assert "orders.yaml:4: The key 'BaseURL' is unknown" in result["warnings"][0]
    assert "Did you mean 'UniqueColumns'?" in result["warnings"][1]
    assert result["without_effect"] == ["Async", "RollOver"]


def test_flags_build_the_default_rule_which_deletes_nothing(home):
    flags = "-V -s=gs://b/in/x.csv -d a.b -n -o -t a.t -T=a.s -D id -D=day -S .csv -R (x) -f CSV -w 30 -l off -b b -p p"
    (rule,) = home.guzzle.command("tail", *flags.split()).to_json()["rules"]
    assert rule == {
        "When": {"Prefix": "/in/", "Suffix": ".csv", "Filter": "(x)"},
        "Batch": {"Window": {"DurationInSec": 30}},
        "Dest": {
            "Table": "a.b",
            "Partition": "$Date",
            "Override": True,
            "UniqueColumns": ["id", "day"],
            "Pattern": "(x)",
            "SourceFormat": "CSV",
            "Schema": {"Template": "a.t"},
            "Transient": {"Dataset": "temp", "Template": "a.s"},
        },
        "Info": {"Workflow": "a.b"},
    }
    assert "--dedupe-columns" in str(home.guzzle.command("tail", "-h"))
    assert "guzzle-magic 0" in str(home.guzzle.command("tail", "-v"))


DELTA = ("--endpoint", "lake")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("Dest: [", (), "not valid YAML"),
        ("When: {Suffix: .csv}", (), "Dest: This key is required"),
        ("Dest: {Table: orders}", (), "Write dataset.table"),
        ("Dest: {Table: a.b_$Contry}", (), "$Contry has no value"),
        ("Dest: {Table: a.b_$2, Pattern: (x)}", (), "$2 has no value"),
        ("Dest: {Table: a.b, Pattern: '('}", (), "Dest.Pattern: This is not a regular expression"),
        ("Dest: {Table: a.b, UniqueColumns: [id]}", (), "need Transient.Dataset"),
        ("Dest: {Table: a.b, Transient: {Balancer: {Strategy: rnd}}}", (), "Did you mean 'rand'?"),
        ("Dest: {Table: a.b, Override: true, Transient: {CopyMethod: DML}}", (), "DML only appends"),
        ("Dest: {Table: a.b}\nBatch: {Group: {OnDone: [{Action: delete}]}}", (), "A group has no files"),
        ("Dest: {Table: a.b}\nOnSuccess: [{Action: Delete}]", (), "Did you mean 'delete'?"),
        ("Dest: {Table: a.b}\nOnSuccess: [{Action: move}]", (), "The action move needs DestURL"),
        ("Dest: {Table: a.b}\nOnSuccess: [{Action: delete, Request: {DestURL: x}}]", (), "does not take this key"),
        ("Dest: {Table: b}\nOnFailure: [{Action: push}]", DELTA, "The action push needs Google Cloud"),
        ("Dest: {Table: b}\nOnSuccess: [{Action: drop, Request: {Table: $TempTable}}]", DELTA, "$TempTable does not"),
        ("Dest: {Table: b, Expiry: 3hours}", DELTA, "Dest.Expiry: Only BigQuery"),
        ("Dest: {Table: b, FieldDelimiter: ab}", DELTA, "Dest.FieldDelimiter: 'ab' is not one"),
        ("Dest: {Table: b, Transform: {x: '1 +'}}", DELTA, "On Delta, expressions are Spark SQL"),
    ],
)
def test_a_bad_rule_is_refused_by_name(home, text, flags, message):
    with pytest.raises(GuzzleError) as caught:
        check(home, text, *flags)
    assert message in str(caught.value) and caught.value.exit_status == 2


def test_expressions_expand_by_the_longest_name():
    groups = {str(number): f"g{number}" for number in range(1, 11)}
    variables = RuleVariables({**groups, "Date": "20240301", "DateOf": "x"}, url="a")
    assert variables.in_text("$10 $1_ $Date_old $DateOf ${Date}Of t$20240301") == (
        "g10 g1_ 20240301_old x 20240301Of t$20240301"
    )
    # The FNV-1 test vector for "a" is 0xaf63bd4c8601b7be, which is negative as a signed number.
    assert variables.in_text("$Mod(1000)") == str((2**64 - 0xAF63BD4C8601B7BE) % 1000)


def test_a_files_name_stays_a_value():
    variables = RuleVariables({"1": "x' OR '1", "2": "../up"})
    assert variables.in_sql("a = '$1' -- $1") == r"a = 'x\' OR \'1' -- $1"
    for expand, text in ((variables.in_sql, "a = $1"), (variables.in_sql, "`$1`"), (variables.in_path, "/done/$2")):
        with pytest.raises(GuzzleError):
            expand(text)
