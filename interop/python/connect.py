"""Opens DuckDB, PyIceberg and Spark without letting any reach for the network."""

import functools
import os
from importlib import resources

import duckdb
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table
from pyspark.sql import SparkSession


@functools.cache
def open_duckdb(*extensions: str) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for name in extensions:
        folder = resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        db.load_extension(str(folder / f"{name}.duckdb_extension"))
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


def open_table(warehouse: str, name: str) -> Table:
    return SqlCatalog("nilas", uri=f"sqlite:///{warehouse}/catalog.db").load_table(name)


def open_spark(warehouse: str, more: dict[str, str]) -> SparkSession:
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": f"{warehouse}/spark",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.iceberg.vectorization.enabled": "true",
        "spark.sql.catalog.nilas": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.nilas.type": "jdbc",
        "spark.sql.catalog.nilas.uri": f"jdbc:sqlite:{warehouse}/catalog.db?busy_timeout=30000",
        "spark.sql.catalog.nilas.warehouse": f"file://{warehouse}",
        "spark.sql.catalog.nilas.jdbc.schema-version": "V1",
        "spark.sql.catalog.nilas.cache-enabled": "false",
        "spark.sql.defaultCatalog": "nilas",
    }
    session = SparkSession.builder.master("local[*]").config(map=dict(settings | more)).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return session
