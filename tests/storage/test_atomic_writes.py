from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

from guzzle_magic.storage.atomic_writes import write_files
from guzzle_magic.storage.spreadsheets import as_csv


def test_two_threads_that_write_one_file_leave_one_whole_version(tmp_path, monkeypatch):
    both_have_drafts, replace = Barrier(2), Path.replace

    def replace_together(draft, path):
        both_have_drafts.wait(60)
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", replace_together)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda content: write_files({tmp_path / "f": content}), [b"first", b"the second"]))
    assert [path.read_bytes() for path in tmp_path.iterdir()] in ([b"first"], [b"the second"])


def test_a_spreadsheet_computes_neither_cells_nor_headings():
    assert as_csv(["@sum", "b"], [["=1", "x"]]).decode("utf-8-sig") == "'@sum,b\r\n'=1,x\r\n"
