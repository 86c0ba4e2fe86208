"""Tokenizes the text of Python's own manual on one worker group, and shuffles it on another."""

import os
import random
import re
import zlib
from collections import Counter
from pydoc_data.topics import topics
from typing import Any

import ray

SHARDS = 4
CONTEXT = 64


def tokenize(documents: list[str]) -> tuple[str, list[list[list[str]]]]:
    """Cuts the documents into sequences of CONTEXT tokens and deals them out to the shards."""
    tokens = [token for text in documents for token in re.findall(r"\w+|[^\w\s]", text.lower())]
    shards: list[list[list[str]]] = [[] for _ in range(SHARDS)]
    for start in range(0, len(tokens), CONTEXT):
        sequence = tokens[start : start + CONTEXT]
        shards[zlib.crc32(" ".join(sequence).encode()) % SHARDS].append(sequence)
    return os.environ["RAYFORM_GROUP"], shards


def shuffle(shard: int, *tokenized: Any) -> tuple[str, list[list[str]]]:
    sequences = [sequence for _, shards in tokenized for sequence in shards[shard]]
    random.Random(shard).shuffle(sequences)
    return os.environ["RAYFORM_GROUP"], sequences


def live_groups() -> str:
    return ", ".join(sorted(node["Labels"]["rayform/group"] for node in ray.nodes() if node["Alive"]))


def main() -> None:
    ray.init(address="auto", logging_level="ERROR", log_to_driver=False)
    print(f"nodes at the start: {live_groups()}", flush=True)

    documents = list(topics.values())
    on_tokenizer = ray.remote(num_cpus=1 / SHARDS, resources={"tokenizer": 1 / SHARDS})(tokenize)
    parts = [on_tokenizer.remote(documents[index::SHARDS]) for index in range(SHARDS)]
    print(f"tokenized {len(documents)} documents on: {', '.join({g for g, _ in ray.get(parts)})}", flush=True)

    on_shuffler = ray.remote(num_cpus=1 / SHARDS, resources={"shuffler": 1 / SHARDS})(shuffle)
    shards = ray.get([on_shuffler.remote(index, *parts) for index in range(SHARDS)])
    counts = Counter(token for _, sequences in shards for sequence in sequences for token in sequence)
    print(f"shuffled {counts.total()} tokens into {SHARDS} shards on: {', '.join({g for g, _ in shards})}")
    print(f"nodes at the end: {live_groups()}")


if __name__ == "__main__":
    main()
