"""Mapping workbooks as people lay them out, written with openpyxl alone."""

from openpyxl import Workbook

HEADER = [
    "Source Table",
    "Source Column (with Transformation)",
    "Expression",
    "Target Column",
    "Pk/Merge Columns/History Trigger",
]
LOOKUPS = {
    "Additional Columns": [
        ["Key", "Name", "Value", "Framework Column", "Framework Generated"],
        [1, "origin", "'web'"],
        [2, "valid_from", None, "w_eff_start_date_ts", True],
        [3, "valid_to", None, "w_eff_end_date_ts", True],
        [4, "is_current", None, "w_current_record_flag", True],
    ],
    "Truncate Partition Columns": [["Key", "Column_name", "Value"], ["eu", "zone", "${zone}"]],
}


def blocks():
    """The parts of a sheet that uses most of what one can say, with the original converter's labels."""
    return {
        "job": [["Description", "Spend by customer"], ["Job Type", "processing"], ["Tags", "sales, daily"]],
        "source": [
            ["Source Endpoint", "lake"],
            ["Source Technology", "delta"],
            ["Incremental", False],
            ["Filter On Source", "o.amount > 0"],
            ["PreSQL", "DELETE FROM orders WHERE amount = 998"],
            [None, "DELETE FROM orders WHERE amount = 999;"],
            ["Add Columns", "2..4,1"],
        ],
        "target": [
            ["Target Endpoint", "lake"],
            ["Target Schema.Target Table", "shop.out"],
            ["Loading Startegy", "Effective Date Merge"],
            ["Truncate Clumn", "eu"],
            ["PostSQL", "UPDATE audit SET runs = runs + 1"],
        ],
        "mapping": [
            HEADER,
            ["customers", "id", None, "customer", "P"],
            ["customers", "upper(c.name)", None, "description", "M"],
            ["orders", "sum(o.amount)", None, "spend", "M,H"],
        ],
        "clauses": [
            ["From", "orders o"],
            ["JOINS", "JOIN customers c ON c.id = o.customer_id"],
            [None, "LEFT JOIN blocked b ON b.id = c.id"],
            ["Filter", "b.id IS NULL OR c.name = 'vip'"],
            ["Group By", "c.id, c.name"],
            ["Having Clause", "count(*) > 0"],
        ],
    }


def stacked(parts):
    return [row for block in parts.values() for row in (*block, [])]


def save(path, sheets, merged=()):
    """`merged` are ranges of the first sheet."""
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in (sheets | {name: rows for name, rows in LOOKUPS.items() if name not in sheets}).items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        workbook.worksheets[0].merge_cells(cells)
    workbook.save(path)
    return path
