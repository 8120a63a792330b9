"""Runs one task in DuckDB or PyIceberg, and prints its cost without start-up."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from connect import open_duckdb, open_table

Report = dict[str, Any]
Work = Callable[[], Report]

TABLE = "bench.orders"
COLUMNS = [
    "order_id",
    "version",
    "customer_id",
    "status",
    "amount",
    "currency",
    "quantity",
    "country",
    "shop",
    "email",
    "tracking",
    "updated_at",
]
CHECKED_LOOKUPS = 15


def keep(batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """Holds on to what is checked, so that checking is not timed."""
    return [batch.select(["order_id", "version", "amount"]) for batch in batches]


def totals(batches: list[pa.RecordBatch]) -> dict[str, int]:
    rows = pa.Table.from_batches(batches)
    product = pc.multiply(rows["order_id"], rows["version"])
    mix = pc.subtract(product, pc.multiply(pc.divide(product, 1_000_003), 1_000_003))
    return {
        "Rows": rows.num_rows,
        "Versions": pc.sum(rows["version"]).as_py(),
        "Cents": int(pc.sum(rows["amount"]).as_py() * 100),
        "Mix": pc.sum(mix).as_py(),
    }


def duckdb_copy(source: str, target: str) -> Work:
    db = open_duckdb()
    # Declared types spare DuckDB its sampling, and order need not be kept.
    kinds = "BIGINT BIGINT BIGINT VARCHAR DECIMAL(12,2) VARCHAR BIGINT VARCHAR VARCHAR VARCHAR VARCHAR TIMESTAMP"
    columns = dict(zip(COLUMNS, kinds.split(), strict=True))
    db.execute("SET preserve_insertion_order = false")

    def work() -> Report:
        copied = db.execute(
            "COPY (FROM read_json($source, format = 'newline_delimited', columns = $columns))"
            " TO $target (FORMAT parquet, COMPRESSION zstd)",
            {"source": source, "target": target, "columns": columns},
        ).fetchall()
        return {"Totals": {"Rows": copied[0][0]}}

    return work


def duckdb_query(warehouse: str) -> Callable[[str], list[pa.RecordBatch]]:
    db = open_duckdb("avro", "iceberg")
    db.execute("SET preserve_insertion_order = false; SET parquet_metadata_cache = true")
    location = open_table(warehouse, TABLE).metadata_location
    query = f"SELECT {', '.join(COLUMNS)} FROM iceberg_scan(?) WHERE "
    return lambda where: keep(db.execute(query + where, [location]).to_arrow_reader())


def duckdb_scan(warehouse: str, _keys: str) -> Work:
    query = duckdb_query(warehouse)
    return lambda: {"read": query("true")}


def duckdb_get(warehouse: str, keys: str) -> Work:
    query = duckdb_query(warehouse)
    for key in range(2):
        query(f"order_id = {key}")

    def work() -> Report:
        times, read = [], []
        for i in range(CHECKED_LOOKUPS):
            began = time.perf_counter_ns()
            read += query(f"order_id = {(i * 2_654_435_761 + 12_345) % int(keys)}")
            times.append(time.perf_counter_ns() - began)
        return {"read": read, "Median": statistics.median_low(times), "P99": max(times)}

    return work


def pyiceberg_scan(warehouse: str, _keys: str) -> Work:
    table = open_table(warehouse, TABLE)
    return lambda: {"read": keep(table.scan(selected_fields=tuple(COLUMNS)).to_arrow_batch_reader())}


def main() -> None:
    tasks = {task.__name__: task for task in (duckdb_copy, duckdb_scan, duckdb_get, pyiceberg_scan)}
    work = tasks[sys.argv[1].replace("-", "_")](sys.argv[2], sys.argv[3])
    wall, cpu = time.perf_counter_ns(), time.process_time_ns()
    report = work()
    report |= {"Wall": time.perf_counter_ns() - wall, "CPU": time.process_time_ns() - cpu}
    if "read" in report:
        report["Totals"] = totals(report.pop("read"))
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main()
