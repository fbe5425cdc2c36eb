"""Convert the ALT and IndoSum releases to article JSONL.

python benchmarks/real_data.py DATA_DIRECTORY OUTPUT_DIRECTORY
"""

import gzip
import json
import sys
from itertools import groupby
from pathlib import Path


def read_alt_filipino(data_directory: Path) -> list[dict]:
    path = data_directory / "alt-filipino/data_fil.txt.gz"
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        rows = [line.rstrip("\n").split("\t", 1) for line in lines]
    by_article = groupby(rows, key=lambda row: row[0].split(".")[1])
    return [{"id": key, "text": "\n".join(row[1] for row in group)} for key, group in by_article]


def read_indosum(data_directory: Path) -> list[dict]:
    articles = {}  # The five folds overlap.
    for fold_file in sorted(data_directory.glob("indosum-dev/dev.*.jsonl.gz")):
        with gzip.open(fold_file, "rt", encoding="utf-8") as lines:
            for row in map(json.loads, lines):
                paragraphs = (" ".join(map(" ".join, sentences)) for sentences in row["paragraphs"])
                text = "\n".join(paragraphs)
                articles[row["id"]] = {"id": row["id"], "text": text, "category": row["category"]}
    return list(articles.values())


if __name__ == "__main__":
    data_directory, output_directory = map(Path, sys.argv[1:])
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, read_articles in [("alt-filipino", read_alt_filipino), ("indosum-dev", read_indosum)]:
        lines = (
            json.dumps(article, ensure_ascii=False) + "\n"
            for article in read_articles(data_directory)
        )
        (output_directory / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
