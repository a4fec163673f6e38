"""The fastest way to Parquet that we know of: binary COPY into Arrow batches, and those into pyarrow's writer."""

import re
import sys

import adbc_driver_postgresql.dbapi
import pyarrow.parquet

url, table, path = sys.argv[1:]
with adbc_driver_postgresql.dbapi.connect(url) as connection, connection.cursor() as cursor:
    cursor.execute(f"SELECT * FROM {table} ORDER BY id")
    batches = cursor.fetch_record_batch()
    with pyarrow.parquet.ParquetWriter(path, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)

with open("/proc/self/status") as status:
    print(int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) * 1024 / 1e6, end="")
