"""Keep a source's history in a folder of Parquet files, and bring it up to date."""
