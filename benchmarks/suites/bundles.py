"""`bundle generate` as a whole process, against PyYAML merely dumping the same output."""

import json
import time
from statistics import median

import yaml

from benchmarks.measuring import Comparison, whole_process

TARGETS = json.dumps({"dev": {"workspace_host": "https://dev.example.com"}})
HEADER = "project_name,prefix,source_database,source_schema,source_table_name,target_catalog,target_schema"
HEADER += ",target_table_name,connection_name,schedule,scd_type,include_columns"
# What Tapworks took on 2 cores, and the speed-up to reach.
TAPWORKS = {100: (1.3, 2), 10_000: (4.0, 5), 50_000: (16.4, 5)}


def write_table_list(path, count):
    def line(n):
        options = "SCD_TYPE_2," if n % 10 == 0 else ',"id,name"' if n % 10 == 1 else ","
        return f"shop{n % 2},area{n % 20},erp,dbo,Table{n},lake,raw,table_{n},link,0 {n % 20} * * *,{options}\n"

    path.write_text(f"{HEADER}\n" + "".join(map(line, range(count))))
    return path


def compare(work):
    for count, (recorded, faster_by) in TAPWORKS.items():
        table_list, label = write_table_list(work / f"{count}.csv", count), f"{count:,} tables"
        folders = [work / f"{count}-{attempt}" for attempt in range(3)]
        first = median(_run("generate", table_list, folder) for folder in folders)
        yield Comparison(f"Generate {label}", first, "Tapworks, as recorded", recorded, faster_by)
        if count > 100:
            dump = _safe_dump(folders[0])
            yield Comparison(f"Generate {label}", first, "`yaml.safe_dump` alone", dump, 2.5)
            write_table_list(table_list, count + 1)
            for verb in ("preview", "generate"):
                again = median(_run(verb, table_list, folder) for folder in folders)
                yield Comparison(f"{verb.title()} {label} over earlier output", again, "`yaml.safe_dump` alone", dump)


def _run(verb, table_list, folder):
    flags = ["--input-config", table_list, "--targets", TARGETS, "--output-dir", folder]
    return whole_process("-m", "guzzle_magic", "bundle", verb, "sql_server", *flags)


def _safe_dump(folder):
    documents = [yaml.load(path.read_text(), yaml.CSafeLoader) for path in folder.rglob("*.yml")]
    start = time.perf_counter()
    for document in documents:
        yaml.safe_dump(document, sort_keys=False)
    return time.perf_counter() - start
