"""Answers requests to Spark, PyIceberg and DuckDB: one JSON object a line, each way."""

import base64
import datetime
import decimal
import functools
import json
import math
import os
import sys
import traceback
import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from connect import open_duckdb, open_spark, open_table

WAREHOUSE, JARS = sys.argv[1], Path(sys.argv[2])
EPOCH = datetime.datetime(1970, 1, 1)


def clock(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def spell(value: pa.Scalar) -> str:
    """Returns a value as JSON, the way nilas prints it."""
    kind = value.type
    if not value.is_valid:
        return "null"
    if pa.types.is_struct(kind):
        return "{" + ",".join(f"{json.dumps(name)}:{spell(part)}" for name, part in value.items()) + "}"
    if pa.types.is_map(kind):
        return "{" + ",".join(f"{spell(entry[0])}:{spell(entry[1])}" for entry in value.values) + "}"
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return "[" + ",".join(spell(element) for element in value.values) + "]"
    if pa.types.is_timestamp(kind):
        seconds, nanos = divmod(value.value * (1 if kind.unit == "ns" else 1000), 10**9)
        whole = (EPOCH + datetime.timedelta(seconds=seconds)).isoformat()
        return json.dumps(clock(f"{whole}.{nanos:09}") + ("Z" if kind.tz else ""))
    return spell_plain(value.as_py())


def spell_plain(value: object) -> str:
    match value:
        case decimal.Decimal():
            return format(value, "f")
        case float() if not math.isfinite(value):
            return json.dumps(json.dumps(value))
        case bytes():
            return json.dumps(base64.b64encode(value).decode())
        case datetime.date() | datetime.time() | uuid.UUID():
            return json.dumps(clock(str(value)))
    return json.dumps(value)


@functools.cache
def spark_session() -> SparkSession:
    return open_spark(
        WAREHOUSE,
        {
            "spark.driver.extraClassPath": f"{JARS}/*",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.sql.parser.escapedStringLiterals": "true",
        },
    )


def where(request: dict[str, Any]) -> str:
    return f" WHERE {request['Where']}" if request["Where"] else ""


def spark(request: dict[str, Any]) -> pa.Table:
    version = f" VERSION AS OF {request['Snapshot']}" if request["Snapshot"] else ""
    query = request["SQL"] or f"SELECT {request['Columns']} FROM {request['Table']}{version}{where(request)}"
    result = spark_session().sql(query)
    return result.toArrow() if result.columns else pa.table({})


def pyiceberg(request: dict[str, Any]) -> pa.Table:
    table = open_table(WAREHOUSE, request["Table"])
    condition = request["Where"].replace("Z'", "+00:00'")
    return table.scan(row_filter=condition or "true", snapshot_id=request["Snapshot"] or None).to_arrow()


def duckdb(request: dict[str, Any]) -> pa.Table:
    location = open_table(WAREHOUSE, request["Table"]).metadata_location
    version = f", snapshot_from_id = {request['Snapshot']}" if request["Snapshot"] else ""
    query = f"SELECT {request['Columns']} FROM iceberg_scan(?{version}){where(request)}"
    return open_duckdb("avro", "iceberg").execute(query, [location]).to_arrow_table()


def main() -> None:
    # The JVM shares standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    engines = {engine.__name__: engine for engine in (spark, pyiceberg, duckdb)}
    for line in sys.stdin:
        request = json.loads(line)
        try:
            table = engines[request["Engine"]](request)
            table = table.select([name for name in table.column_names if not name.startswith("_source")])
            rows = [spell(row) for batch in table.to_batches() for row in batch.to_struct_array()]
            reply = {"Rows": "\n".join(rows)}
        except Exception:
            reply = {"Error": traceback.format_exc()[-2500:]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
