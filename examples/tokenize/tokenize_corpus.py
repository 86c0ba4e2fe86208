"""Reads lines of text, tokenizes and shuffles them, writes Parquet, and checks that every row arrived.

rayform submit --working-dir examples/tokenize -- python tokenize_corpus.py s3://BUCKET/TEXT s3://my-tokens/run-7
"""

import argparse
from typing import Any

import ray
import tiktoken


def tokenize(row: dict[str, Any], encoding: str) -> dict[str, Any]:
    return {"tokens": tiktoken.get_encoding(encoding).encode_ordinary(row["text"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder of text files, which may be compressed")
    parser.add_argument("target", help="an empty folder for the Parquet files")
    parser.add_argument("--encoding", default="cl100k_base", help="the name of a tiktoken encoding")
    parser.add_argument("--blocks", type=int, help="split a small corpus, which Ray would read as one block")
    arguments = parser.parse_args()

    lines = ray.data.read_text(arguments.source)
    if arguments.blocks:
        lines = lines.repartition(arguments.blocks)
    shuffled = lines.map(tokenize, fn_kwargs={"encoding": arguments.encoding}).random_shuffle(seed=0).materialize()
    shuffled.write_parquet(arguments.target)

    wanted, found = shuffled.count(), ray.data.read_parquet(arguments.target).count()
    if found != wanted:
        raise SystemExit(f"{arguments.target} holds {found} rows, but {wanted} were written")
    print(f"Wrote {found} rows to {arguments.target}")


if __name__ == "__main__":
    main()
