"""Does work in one warm Spark. It prints the JVM's process ID, and then answers each line of JSON with another."""

import json
import os
import sys
import tempfile
from importlib import resources
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from connect import open_spark

Request = dict[str, Any]

# About as much as Spark merges in a commit interval. Smaller batches are slower.
BATCH_RECORDS = 1_000_000


def merge(spark: SparkSession, request: Request) -> None:
    """Streams a topic into a table with MERGE, as Iceberg's documentation does."""
    table, key = request["Table"], request["Key"].split(",")

    def merge_batch(batch: DataFrame, _number: int) -> None:
        latest = batch.groupBy(*key).agg(f.max_by(f.struct("*"), "version").alias("row")).select("row.*")
        latest.createOrReplaceTempView("batch")
        batch.sparkSession.sql(
            f"MERGE INTO {table} t USING batch s ON {' AND '.join(f't.{k} = s.{k}' for k in key)}"
            " WHEN MATCHED AND s.version >= t.version THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )

    options = {"subscribe": request["Topic"], "startingOffsets": "earliest", "maxOffsetsPerTrigger": BATCH_RECORDS}
    records = spark.readStream.format("kafka").option("kafka.bootstrap.servers", request["Brokers"]).options(**options)
    value = f.from_json(f.col("value").cast("string"), spark.table(table).schema)
    with tempfile.TemporaryDirectory() as checkpoints:
        stream = records.load().select(value.alias("row")).select("row.*").writeStream.foreachBatch(merge_batch)
        stream.option("checkpointLocation", checkpoints).trigger(availableNow=True).start().awaitTermination()


def work(spark: SparkSession, request: Request) -> Request:
    if request["Topic"]:
        merge(spark, request)
    elif request["Table"]:
        spark.table(request["Table"]).write.format("noop").mode("overwrite").save()
    elif rows := spark.sql(request["SQL"]).collect():
        return rows[0].asDict() if request["SQL"].startswith("SELECT") else {}
    return {}


def main() -> None:
    # The JVM shares standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # Spark's own jars go first, since the Kafka connector brings older copies of some.
    jars = f"{resources.files('pyspark')}/jars/*:{sys.argv[2]}"
    spark = open_spark(sys.argv[1], {"spark.driver.extraClassPath": jars, "spark.driver.memory": "6g"})
    jvm: Any = spark.sparkContext._jvm
    print(jvm.ProcessHandle.current().pid(), file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(work(spark, json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main()
