"""The `.npuprof` file: a zip of one JSON manifest and a Parquet file for each table."""
