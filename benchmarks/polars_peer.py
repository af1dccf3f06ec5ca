"""The benchmark's masks in Polars, as a streaming query: polars_peer.py SOURCE DESTINATION KEY."""

import sys

import polars
import polars_hash


def hashed(column: str, key: str) -> polars.Expr:
    return polars_hash.concat_str(polars.lit(key), column).chash.sha2_256().str.slice(0, 32).alias(column)


def partial(column: str, filler: str) -> polars.Expr:
    text = polars.col(column)
    kept = polars.when(text.str.len_chars() > 3).then(text.str.slice(0, 3)).otherwise(polars.lit(""))
    return (kept + filler).alias(column)


def main(source: str, destination: str, key: str) -> None:
    masks = [
        hashed("mail", key),
        hashed("my_number", key),
        partial("phone", "********"),
        partial("postal_code", "-****"),
        partial("address", "-***"),
        polars.when(polars.col("name").is_not_null()).then(polars.lit("***MASKED***")).alias("name"),
    ]
    if source.endswith(".parquet"):
        polars.scan_parquet(source).with_columns(masks).sink_parquet(destination, compression="snappy")
    elif source.endswith(".jsonl"):
        polars.scan_ndjson(source).with_columns(masks).sink_ndjson(destination)
    else:
        polars.scan_csv(source, infer_schema=False).with_columns(masks).sink_csv(destination)


if __name__ == "__main__":
    main(*sys.argv[1:])
