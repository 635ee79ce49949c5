"""Read history straight from a database, a PI server or an OPC UA server, and keep it as Parquet."""
