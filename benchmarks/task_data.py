"""Write six labelled data sets as `NAME/{train,valid,test}.jsonl`, subsampling the large ones.

python benchmarks/task_data.py DATA_DIRECTORY OUTPUT_DIRECTORY

The files are parsed without electra-jax, so that the peer's input does not depend on it.
"""

import csv
import gzip
import html
import json
import random
import sys
from pathlib import Path

EMOTIONS = "anger", "disgust", "fear", "joy", "sadness", "surprise"


def read_text(path: Path) -> str:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return content.decode().replace("\r\n", "\n")


def read_rows(path: Path) -> list[dict]:
    delimiter = "\t" if ".tsv" in path.name else ","
    return list(csv.DictReader(read_text(path).splitlines(keepends=True), delimiter=delimiter))


def read_classes(path: Path, column: str = "label") -> list[dict]:
    return [{"text": row["text"], "label": row[column]} for row in read_rows(path)]


def read_emotions(path: Path) -> list[dict]:
    return [
        {"text": row["text"], "labels": [name for name in EMOTIONS if row[name] == "1"]}
        for row in read_rows(path)
    ]


def read_similarities(path: Path) -> list[dict]:
    rows = [row for row in read_rows(path) if row["text1_id"] and row["text2_id"]]
    return [
        {
            "sentence1": html.unescape(row["text1_id"]),
            "sentence2": html.unescape(row["text2_id"]),
            "score": float(row["score"]),
        }
        for row in rows
    ]


def read_tags(path: Path) -> list[dict]:
    sentences = []
    for block in read_text(path).strip().split("\n\n"):
        if ".conllu" in path.name:
            lines = [line.split("\t") for line in block.splitlines()]
            words = [(fields[1], fields[3]) for fields in lines if fields[0].isdigit()]
        else:
            words = [(line.split()[0], line.split()[-1]) for line in block.strip().splitlines()]
        sentences.append({"tokens": [w for w, _ in words], "tags": [tag for _, tag in words]})
    return sentences


def shuffle(rows: list[dict]) -> list[dict]:
    return random.Random(0).sample(rows, len(rows))


def build_data_sets(data: Path) -> dict[str, dict[str, list[dict]]]:
    sib = {
        split: read_classes(data / f"sib200/tgl_Latn/{split}.tsv", "category")
        for split in ("train", "dev", "test")
    }
    pos_train, pos_test = (
        shuffle(read_tags(data / f"ud-tagalog-newscrawl/tl_newscrawl-ud-{split}.conllu.gz"))
        for split in ("dev", "test")
    )
    sts_train, sts_test = (
        shuffle(read_similarities(data / f"sts-indo/{split}.tsv.gz")) for split in ("train", "test")
    )
    return {
        "sib200": {"train": sib["train"], "test": sib["dev"] + sib["test"]},
        "nusax-sundanese": {
            split: read_classes(data / f"nusax-sundanese/{split}.csv")
            for split in ("train", "valid", "test")
        },
        "emotion-sundanese": {
            split: read_emotions(data / f"emotion-sundanese/{name}.csv")
            for split, name in {"train": "train", "valid": "dev", "test": "test"}.items()
        },
        "idner-news-2k": {
            "train": shuffle(read_tags(data / "idner-news-2k/train.txt.gz"))[:500],
            "valid": read_tags(data / "idner-news-2k/dev.txt"),
            "test": read_tags(data / "idner-news-2k/test.txt.gz"),
        },
        "ud-tagalog-pos": {"train": pos_train[:500], "test": pos_test[:400]},
        "sts-indo": {
            "train": sts_train[:700],
            "valid": sts_train[700:1100],
            "test": sts_test[:600],
        },
    }


if __name__ == "__main__":
    data_directory, output_directory = map(Path, sys.argv[1:])
    for name, splits in build_data_sets(data_directory).items():
        (output_directory / name).mkdir(parents=True, exist_ok=True)
        for split, rows in splits.items():
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            (output_directory / name / f"{split}.jsonl").write_text("".join(lines), "utf-8")
