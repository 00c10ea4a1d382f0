"""Job and endpoint files, and what their mistakes say."""

import pytest

from guzzle_magic import Guzzle, GuzzleError


def test_all_mistakes_come_together_with_file_line_and_spelling(home):
    home.job(
        "job",
        """\
        job: {type: ingestion}
        source:
          endpoint: inbx
          properties:
            source_file_pattern: "*.csv"
            format_properties: {colum_delimiter: ";"}
        schema:
          columns:
            - name: id
              primry_key: true
              data_type: bigitn
        target:
          endpont: lake
          operation: apend
          properties: {table: out}
        reject: {failure_threshold: lots}
        """,
    )
    error = home.fails()
    file = "conf/default/jobs/job.yml"
    assert error.exit_status == 2
    assert error.result.message.splitlines() == [
        f"{file}:3: source.endpoint: There is no endpoint 'inbx'. Did you mean 'inbox'?",
        f"{file}:6: source.properties.format_properties.colum_delimiter: Unknown key 'colum_delimiter'."
        " Did you mean 'column_delimiter'?",
        f"{file}:10: schema.columns[0].primry_key: Unknown key 'primry_key'. Did you mean 'primary_key'?",
        f"{file}:11: schema.columns[0].data_type.value: 'bigitn' is not a data type. Did you mean 'bigint'?",
        f"{file}:13: target.endpont: Unknown key 'endpont'. Did you mean 'endpoint'?",
        f"{file}:14: target.operation: 'apend' is not allowed. Did you mean 'append'?",
        f"{file}:16: reject.failure_threshold: Expected a number, found 'lots'.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job: {type: ingestion}\njob: {}", "job.yml:2: The key 'job' appears twice"),
        ("job:\n\ttype: x", "job.yml:2: This is not valid YAML"),
        ("- a", "must hold `key: value`"),
        ("", "job.type: This key is required"),
        ("job: {type: ingest}", "Did you mean 'ingestion'?"),
        ("import: {parent: job}", "cycle"),
        ("a: &a [*a]", "job.yml"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "expands to more than",
        ),
    ],
)
def test_unreadable_jobs(home, text, message):
    home.job("job", text)
    home.fails(message)


@pytest.mark.parametrize(
    ("operation", "target", "message"),
    [
        ("merge", {}, "needs primary_key_columns"),
        ("effective_date_merge", {"primary_key_columns": "k"}, "w_eff_start_date_ts"),
        ("delete", {"primary_key_columns": "k", "soft_delete": True}, "w_current_record_flag"),
        ("append", {"additional_columns": [{"name": "n", "framework_column": "w_version_key"}]}, "does not go with"),
        ("append", {"additional_columns": [{"name": "n"}]}, "Give a `value`"),
        ("append", {"truncate_partition_columns": [{"name": "n", "value": "1"}]}, "overwrite"),
        ("append", {"sql": "SELECT * FROM src WHERE"}, "source.properties.sql: Syntax error"),
    ],
)
def test_rules_across_keys(home, operation, target, message):
    home.processing(operation, **target)
    assert home.fails(message).exit_status == 2


def test_a_child_inherits_the_listed_sections_and_its_own_keys_win(home):
    home.ingestion({"id": "int"}, name="base", reject={})
    home.job(
        "job", "import: {parent: base, sections: [job, source, schema, target]}\ntarget: {properties: {table: t2}}"
    )
    home.file("a.csv", "id\n1\nx\n")
    home.fails("no reject section")
    home.file("a.csv", "id\n1\n")
    home.run()
    assert home.rows(table="t2") == [(1,)]


def test_a_file_in_the_style_of_guzzle_1(home):
    home.job(
        "job",
        r"""
        version: 1
        job: {type: ingestion, tags: [ingestion, sales]}
        source:
          endpoint: inbox
          properties:
            source_file_pattern: "sales_${business_date[0..3] + business_date[5..6]}.csv"
            format: delimited
            charset: UTF-8
            format_properties: {column_delimiter: "|", escape_char: \\, source_name_as_column: true}
        schema:
          strict_schema_check: false
          schema_derivation_strategy: schema
          columns:
            code:
              validate: true
              data_type: {value: varchar(5), validate: true, discard: true}
            w_day: {transform_sql: {value: "'${business_date}'"}, data_type: {value: timestamp}}
            w_batch: {transform_sql: {value: "${batch_id}"}}
            w_file: {transform_sql: {value: src_filename}}
        target:
          endpoint: lake
          additional_columns: [{name: agent, value: 007}, {name: land, value: NO}]
          properties: {table: "${endpoint.lake}.out", format_properties: {max_str_length: 4000}}
        """,
    )
    home.file("sales_202403.csv", "code|other\n007|x\n")
    home.run(business_date="2024-03-09")
    assert home.rows("code", "w_batch", "w_file", "agent", "land") == [("007", -1, "sales_202403.csv", "007", "NO")]
    assert "other" not in home.types()


def test_the_schema_strategy_without_columns_loads_the_sources(home):
    home.file("a.csv", "id,name\n1,a\n")
    home.ingestion(schema={"schema_derivation_strategy": "schema"})
    home.guzzle.command("validate")
    home.run()
    assert home.rows("id", "name") == [("1", "a")]


def test_the_target_strategies(home):
    home.file("a.csv", "ID,extra\nx,1\n")
    for strategy in ("target", "target_without_validation"):
        home.ingestion(schema={"schema_derivation_strategy": strategy})
        home.fails("needs the table to exist")
    home.put("out", [{"id": 1, "other": "a"}])
    home.start_afresh()
    for strategy in ("target", "target_without_validation", "source", "source_without_validation"):
        home.ingestion(schema={"schema_derivation_strategy": strategy}, target={"columns_to_be_loaded": "common"})
        home.fails("'x' is not a valid bigint")
    home.file("a.csv", "ID,extra\n2,1\n")
    home.run()
    assert home.rows() == [(1, "a"), (2, None)]


def test_a_logical_endpoint_must_be_mapped(home):
    home.ingestion()
    home.conf("default/logical-endpoints/lake", {"technology": "delta"})
    home.conf("instance/environments/dev", {})
    home.fails("'dev' does not map the logical endpoint 'lake'")
    home.conf("instance/environments/prod", {})
    home.fails("environments dev, prod", "environment=")
    home.fails("Did you mean 'prod'?", environment="prd")


def test_the_home_is_found_by_argument_then_variable_then_upward(home, tmp_path, monkeypatch):
    (tmp_path / "other/conf").mkdir(parents=True)
    monkeypatch.chdir(home.root / "data/inbox")
    assert Guzzle().home == home.root
    monkeypatch.setenv("GUZZLE_HOME", str(tmp_path / "other"))
    assert Guzzle().home == tmp_path / "other"
    assert Guzzle(home.root).home == home.root
    with pytest.raises(GuzzleError, match="init home"):
        Guzzle(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("target: {endpoint: lake, table: out}", "Unknown key 'table'. It belongs under `properties`."),
        ("schema: {columns: [{name: a, data_type: decimal(8,1)}]}", "put a type that has a comma in quotes"),
        ("schema: {filter_sql: \"a rlike '\\d'\"}", "a backslash is an escape"),
    ],
)
def test_common_slips_in_yaml_are_named(home, line, message):
    home.job("job", f"job: ingestion\n{line}")
    home.fails(message)


@pytest.mark.parametrize("slip", ["bussiness_date", "business-date", "Business_Date", "enviroment"])
def test_a_misspelt_date_or_environment_is_not_taken_for_another_parameter(home, slip):
    home.file("a.csv", "id\n1\n")
    home.ingestion()
    home.fails(f"'{slip}' looks like a typo", **{slip: "2024-03-01"})
    assert home.run(business_date_to="2024-03-01", business_day="1").inserted == 1


def test_a_patterns_ending_names_the_format_and_a_threshold_may_have_its_sign(home):
    home.file("a.JSON", '{"id": 1, "v": "a"}\n{"id": 2, "v": "b"}\nbroken\n')
    home.ingestion(pattern="*.json", reject={"failure_threshold": "50%"})
    home.run()
    assert home.rows() == [(1, "a"), (2, "b")]


def test_two_files_of_one_name_are_refused(home):
    path = home.ingestion()
    path.with_suffix(".yaml").write_text(path.read_text())
    home.fails("job.yaml beside it has the same name")


def test_a_slip_in_the_chosen_columns_is_not_passed_over(home):
    home.file("a.csv", "id,customer_name\n1,Ann\n")
    home.ingestion(properties={"exclude_columns": ["customer_nmae"]})
    home.fails("'customer_nmae'", "'customer_name'")
    home.ingestion(properties={"include_columns": ["id", "customer"], "exclude_columns": ["salary"]})
    assert (home.run().status, home.rows()) == ("WARNING", [("1",)])


def test_keys_without_an_operation_are_not_quietly_appended(home):
    path = home.processing("append", primary_key_columns="k")
    path.write_text(path.read_text().replace("  operation: append\n", ""))
    home.fails("Without an `operation`")
