"""Sample rows, and helpers that write and read test files."""

import csv
import io
import json

from electra_jax.corpus.files.articles import read_articles
from electra_jax.corpus.files.tables import read_table, write_table

HEADER = ["id", "text", "label"]
ROWS = [
    ["007", 'Sabi ni Niño, "baha na"; umuwi siya.', "NA"],
    ["8", "Dalawang linya\nang tekstong ito.", "null"],
    ["9", "Bumaba ang piso | tumaas ang bigas.", "1.0"],
]


def format_csv(rows=(HEADER, *ROWS), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return stream.getvalue()


def parse_table(tmp_path, content, name="data.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name)


def get_rows(table, names=None):
    return [list(row) for row in zip(*map(table.get_column, names or table.columns), strict=True)]


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [directory / name for name in files]


def read_paragraphs(paths, **options):
    return [article.paragraphs for article in read_articles(paths, **options)]


def format_json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def write_labels(path, labels):
    rows = [[f"text number {index}", label] for index, label in enumerate(labels)]
    write_table(path, ["text", "label"], rows)
    return path
