"""read_parquet.py READER FILE... prints each file's rows as JSON, with values as text that PostgreSQL can parse."""

import datetime
import decimal
import json
import os
import sys
import time
import uuid

import numpy
import pyarrow.parquet

NULL = "<null>"


def text(value):
    if value is None:
        return NULL
    if isinstance(value, (bool, numpy.bool_)):
        return str(value).lower()
    if isinstance(value, (bytes, bytearray)):
        return "\\x" + value.hex()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, datetime.datetime):
        return str(value.replace(tzinfo=None))
    if isinstance(value, list):
        return "{" + ",".join("NULL" if e is None else quoted(text(e)) for e in value) + "}"
    return str(value)


def quoted(element):
    return '"' + element.replace("\\", "\\\\").replace('"', '\\"') + '"'


def single(value, kind):
    """Python widens a 32-bit float, which would then print digits that it never had."""
    return numpy.float32(value) if kind == "float" and value is not None else value


def read_pyarrow(path):
    table = pyarrow.parquet.read_table(path, page_checksum_verification=True)
    table.validate(full=True)
    return zip(*([single(v, str(column.type)) for v in column.to_pylist()] for column in table.columns))


def read_spark(path):
    from pyspark.sql import SparkSession

    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .getOrCreate()
    )
    frame = spark.read.parquet(path)
    return [[single(v, kind) for v, (_, kind) in zip(row, frame.dtypes)] for row in frame.collect()]


def read_fastparquet(path):
    import fastparquet
    import pandas

    def plain(value, kind):
        """Undoes what pandas makes of a type that it lacks."""
        if isinstance(value, list) and (kind != "JSON" or any(isinstance(e, bytes) for e in value)):
            return [plain(element, kind) for element in value]
        if value is None or pandas.isna(value) is True:
            return None
        if kind == "JSON" and isinstance(value, bytes):
            return value.decode()
        if kind == "JSON":
            return json.dumps(value)
        if kind == "DECIMAL":
            return decimal.Decimal("%.15g" % value)
        if kind == "DATE":
            return pandas.Timestamp(value).date()
        if kind == "TIMESTAMP":
            return pandas.Timestamp(value)
        if kind == "TIME":
            return (datetime.datetime.min + value.to_pytimedelta()).time()
        if kind == "UUID":
            return uuid.UUID(bytes=value.ljust(16, b"\0"))
        return value

    frame = fastparquet.ParquetFile(path).to_pandas()
    kinds = [column.logical_type.type for column in pyarrow.parquet.ParquetFile(path).schema]
    return zip(*([plain(v, kind) for v in frame[name].array] for name, kind in zip(frame, kinds)))


os.environ.update(TZ="UTC", SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]  # for Spark's java
time.tzset()
read = globals()["read_" + sys.argv[1]]
json.dump([[[text(value) for value in row] for row in read(path)] for path in sys.argv[2:]], sys.stdout)
