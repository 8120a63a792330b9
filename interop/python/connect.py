"""Opens DuckDB and PyIceberg without letting either reach for the network."""

import functools
from importlib import resources

import duckdb
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table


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
