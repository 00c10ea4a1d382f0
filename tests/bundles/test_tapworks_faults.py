"""Inputs that Tapworks gets wrong, each with its right result."""

import json

import pandas as pd
import pytest

from guzzle_magic.bundles import ConfigurationError, ValidationError, run_pipeline_generation
from support.bundles import row, rows


def problems(desk, records, **options):
    with pytest.raises(ValidationError) as refusal:
        desk.generate(records, **options)
    assert not desk.output.exists()
    return [(problem.line, problem.column) for problem in refusal.value.problems]


def from_frame(desk, frame, **options):
    return run_pipeline_generation("salesforce", frame, desk.output, desk.targets, **options)


def test_01_an_inserted_row_moves_nothing(desk):
    desk.generate(rows("bcd"), limit=2)
    desk.generate(rows("abcd"), limit=2)
    assert desk.layout() == {"shop_01_p01": ["b", "c"], "shop_01_p02": ["a", "d"]}


def test_02_a_removed_row_moves_nothing(desk):
    desk.generate(rows("bcd"), limit=2)
    desk.generate(rows("cd"), limit=2)
    assert desk.layout() == {"shop_01_p01": ["c"], "shop_01_p02": ["d"]}


def test_03_the_gateway_limit_holds(desk):
    desk.generate(rows("abcd"), connector="sql_server", max_tables_per_gateway=2)
    assert desk.layout() == {"shop_01_g01_p01": ["a", "b"], "shop_01_g02_p01": ["c", "d"]}


def test_04_a_flag_wins_over_the_settings(desk):
    (desk.folder / "settings.json").write_text(json.dumps({"max_tables_per_pipeline": 250}))
    desk.generate(rows("ab"), "-s", "settings.json", limit=1)
    assert len(desk.layout()) == 2


def test_05_spellings_of_nothing_are_text(desk):
    desk.generate(rows(["NA", "null", "None"], prefix="NA"))
    assert desk.layout() == {"NA_01_p01": ["NA", "null", "None"]}


@pytest.mark.parametrize("name", ["007", "008", "1e3", "0x1F", "1_000", "_1", "2024-01-01", "y", "OFF", "inf", "~"])
def test_06_what_looks_like_a_number_is_quoted(desk, name):
    desk.generate(rows([name]))
    assert f'source_table: "{name}"' in (desk.output / "shop/resources/pipelines.yml").read_text()


def test_07_a_semicolon_file_is_read(desk):
    desk.generate(desk.write(rows("ab"), delimiter=";"))
    assert desk.layout() == {"shop_01_p01": ["a", "b"]}


@pytest.mark.parametrize(("saved_as", "flag"), [("utf-8-sig", None), ("utf-16", None), ("cp1252", "cp1252")])
def test_08_encodings(desk, saved_as, flag):
    desk.generate(desk.write(rows(["Größe"]), encoding=saved_as), encoding=flag)
    assert desk.layout() == {"shop_01_p01": ["Größe"]}


def test_08_undecodable_bytes_name_the_option(desk):
    with pytest.raises(ConfigurationError, match=r"not utf-8 text.*--encoding"):
        desk.generate(desk.write(rows(["Größe"]), encoding="cp1252"))


def test_09_a_path_with_an_upper_case_suffix_is_a_file(desk):
    assert len(from_frame(desk, desk.folder / desk.write(rows("ab"), "IN.CSV"))) == 2


def test_10_spaces_are_trimmed_and_unknown_columns_named(desk):
    result = desk.generate([row("a ", **{" schedule": "@daily ", "scd_typ": "x"})])
    assert desk.layout() == {"shop_01_p01": ["a"]}
    assert desk.jobs()["job_shop_01_p01"]["schedule"]["quartz_cron_expression"] == "0 0 0 * * ?"
    assert result.warnings == ["The column 'scd_typ' is not used for Salesforce. Did you mean 'scd_type'?"]


def test_11_a_comma_that_ends_a_row_is_ignored(desk):
    path = desk.folder / desk.write(rows("abc"))
    path.write_text(path.read_text().replace(",b,b", ",b,b,"))
    desk.generate(path)
    assert desk.layout() == {"shop_01_p01": ["a", "b", "c"]}


def test_12_our_stale_files_go_and_others_are_reported(desk):
    desk.generate([row("a"), row("b", project_name="hr")], connector="sql_server")
    desk.generate(rows("a"), connector="sql_server")
    assert not (desk.output / "hr").exists()
    (desk.output / "shop/resources/mine.yml").write_text("resources: {}")
    result = desk.generate(rows("a"))
    assert sorted(path.name for path in desk.output.glob("shop/resources/*")) == [
        "jobs.yml",
        "mine.yml",
        "pipelines.yml",
    ]
    assert "mine.yml" in result.warnings[0]


def test_13_two_sources_cannot_share_a_destination(desk):
    assert problems(desk, [row("a", target_table_name="t"), row("b", target_table_name="T")]) == [
        (3, "target_table_name")
    ]


def test_14_groups_that_come_to_one_name_collide(desk):
    records = [row("a", prefix="fin_eu", subgroup="ar"), row("b", prefix="fin", subgroup="eu_ar")]
    assert problems(desk, records) == [(3, "prefix")]


def test_15_two_projects_cannot_share_a_prefix(desk):
    records = [row("a", prefix="x", project_name="hr"), row("b", prefix="x")]
    assert problems(desk, records, connector="sql_server", limit=1) == [(3, "prefix")]


def test_16_a_project_cannot_leave_the_output_folder(desk):
    assert problems(desk, [row("a", project_name="../up", prefix="x")]) == [(2, "project_name")]
    assert not (desk.folder / "up").exists()


def test_17_the_default_target_is_dev_or_else_the_first(desk):
    host = {"workspace_host": "https://example.com"}
    for names, default in ((["prod"], "prod"), (["prod", "dev"], "dev")):
        desk.generate(rows("a"), targets=dict.fromkeys(names, host))
        assert [name for name, target in desk.read("databricks.yml")["targets"].items() if target.get("default")] == [
            default
        ]


def test_18_a_target_of_doubtful_mode_is_warned_of(desk):
    target = {"workspace_host": "https://example.com"}
    assert "Set `mode`" in desk.generate(rows("a"), targets={"production": target}).warnings[0]
    assert desk.generate(rows("a"), targets={"production": target | {"mode": "production"}}).warnings == []


def test_19_projects_cannot_share_a_root_path(desk):
    desk.targets["dev"]["root_path"] = "/Shared/x"
    with pytest.raises(ConfigurationError, match=r"Use /Shared/x/\$\{bundle.name\}"):
        desk.generate([row("a"), row("b", project_name="hr")])


def test_20_a_blank_first_row_takes_the_others_values(desk):
    desk.generate([row("a"), row("b", pause_status="paused", tags="team=ops")])
    job = desk.jobs()["job_shop_01_p01"]
    assert (job["schedule"]["pause_status"], job["tags"]) == ("PAUSED", {"team": "ops"})


def test_21_invalid_values_are_errors(desk):
    records = [row("a", pause_status="maybe"), row("b", scd_type="2"), row("c", tags="{bad}")]
    assert problems(desk, records) == [(2, "pause_status"), (3, "scd_type"), (4, "tags")]


def test_22_worker_types_conflict_in_a_gateway(desk):
    records = [row("a", gateway_worker_type="small"), row("b", gateway_worker_type="big")]
    assert problems(desk, records, connector="sql_server") == [(3, "gateway_worker_type")]


def test_23_a_prefix_s_default_wins_over_a_project_s(desk):
    defaults = {"sales": {"scd_type": "SCD_TYPE_2"}, "shop": {"scd_type": "SCD_TYPE_1"}}
    desk.generate([row("a", prefix="sales"), row("b")], default_values=defaults)
    assert [spec["table_configuration"]["scd_type"] for spec in desk.objects()] == ["SCD_TYPE_2", "SCD_TYPE_1"]


@pytest.mark.parametrize("selector", ["sales_02", "sales_2"])
@pytest.mark.parametrize("subgroup", ["2", "02"])
def test_24_padded_selectors_match(desk, selector, subgroup):
    desk.generate([row("a", prefix="sales", subgroup=subgroup)], default_values={selector: {"tags": {"team": "ops"}}})
    assert desk.pipelines()["pipeline_sales_02_p01"]["tags"] == {"team": "ops"}


def test_24_a_mapping_of_tags_is_a_value(desk):
    desk.generate(rows("a"), default_values={"tags": {"team": "ops"}})
    assert desk.pipelines()["pipeline_shop_01_p01"]["tags"] == {"team": "ops"}


def test_25_a_frame_s_index_is_ignored(desk):
    frame = pd.concat([pd.DataFrame(rows("ab", prefix="x")), pd.DataFrame(rows("cd", prefix="y"))])
    assert list(from_frame(desk, frame).pipeline_group) == ["x_01_p01"] * 2 + ["y_01_p01"] * 2


def test_26_a_frame_s_types_are_normalised(desk):
    from_frame(desk, pd.DataFrame([row("a", prefix="x", subgroup=2, primary_keys=["id"]), row("b")]))
    assert desk.layout() == {"shop_01_p01": ["b"], "x_02_p01": ["a"]}
    assert desk.objects()[1]["table_configuration"] == {"primary_keys": ["id"]}


def test_27_analytics_lists_drop_blanks_and_count_objects(desk):
    result = desk.generate(
        [row("", source_catalog="gcp", tables="events,users,")], connector="google_analytics", limit=1
    )
    assert desk.layout() == {"shop_01_p01": ["dbo_events"], "shop_01_p02": ["dbo_users"]}
    assert list(result.to_pandas().pipeline_group) == ["shop_01_p01,shop_01_p02"]


def test_28_workday_sources_are_told_apart_by_url(desk):
    def warnings(*urls):
        records = [row(name, source_url=url, primary_keys="id") for name, url in zip("ab", urls, strict=True)]
        return [w for w in desk.generate(records, connector="workday_reports").warnings if "more than once" in w]

    assert (len(warnings("https://w/1", "https://w/2")), len(warnings("https://w/1", "https://w/1"))) == (0, 1)


def test_29_a_limit_of_zero_is_an_error_and_database_keys_are_emitted(desk):
    with pytest.raises(ConfigurationError, match="max_tables_per_pipeline"):
        desk.generate(rows("a"), limit=0)
    desk.generate([row("a", primary_keys="id, day")], connector="sql_server")
    assert desk.objects()[0]["table_configuration"] == {"primary_keys": ["id", "day"]}
