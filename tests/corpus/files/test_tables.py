import csv
import gzip
import json
import random

import numpy as np
import pandas as pd
import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.lines import MAX_RECORD_LENGTH
from electra_jax.corpus.files.tables import read_table, stream_table, write_table
from tests.corpus.files.samples import HEADER, ROWS, format_csv, get_rows, parse_table

FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = FRAME.to_dict("records")
SERIALIZATIONS = {
    "clean": format_csv(),
    "tabs": format_csv(delimiter="\t"),
    "semicolons": format_csv(delimiter=";"),
    "bars": format_csv(delimiter="|"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "windows": "\ufeff" + format_csv(lineterminator="\r\n"),
    "excel hint": "sep=;\n" + format_csv(delimiter=";"),
    "title": "Mga balita\n\n" + format_csv(),
    "padded title": "Mga balita,,\n,,\n" + format_csv(),
    "title with commas": "Balita, Maynila, 2020\n" + format_csv(),
    "title with a quote": '"Mga balita" ng 2020\n' + format_csv(),
    "comments": "# id, text and label of each row\n" + format_csv(),
    "blank rows": format_csv([HEADER, [], ROWS[0], ["", " ", ""], *ROWS[1:], []]),
    "header case": format_csv([[" ID", "Text ", "LABEL"], *ROWS]),
    "trailing separator": format_csv([[*row, ""] for row in (HEADER, *ROWS)]),
    "separator after rows only": format_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "spaces after separators": "".join(
        ", ".join(format_csv([[cell]]).strip() for cell in row) + "\n" for row in (HEADER, *ROWS)
    ),
    "concatenated files": format_csv([HEADER, ROWS[0]])
    + "\ufeff"
    + format_csv([HEADER, *ROWS[1:]]),
    "pandas index": FRAME.to_csv(),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "".join(json.dumps(record, indent=2) for record in RECORDS),
    "json by column": FRAME.to_json(),
    "json by id": FRAME.to_json(orient="index"),
    "json lists": json.dumps(FRAME.to_dict("list")),
    "json under a key": json.dumps({"version": 1, "data": RECORDS}, indent=1),
}


@pytest.mark.parametrize("serialization", SERIALIZATIONS)
def test_read_table_returns_same_cells_for_every_serialization(tmp_path, serialization):
    assert get_rows(parse_table(tmp_path, SERIALIZATIONS[serialization]), HEADER) == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.CSV.GZ", gzip.compress(format_csv().encode())),
        ("data.txt", format_csv(delimiter="\t")),
        ("data.parquet", FRAME.to_parquet()),
        ("data.parquet.gzip", FRAME.to_parquet(compression="gzip")),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_read_table_reads_compressed_text_and_parquet_files(tmp_path, name, content):
    assert get_rows(parse_table(tmp_path, content, name)) == ROWS


def test_line_numbers_include_titles_blank_lines_and_multiline_cells(tmp_path):
    assert parse_table(tmp_path, SERIALIZATIONS["title"]).lines == [4, 5, 7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,1\nan, unquoted comma,0\n", "line 3: 1 row.* more than 2 cells"),
        ('text,label\n"a, b",1\n"cut, short,0\n"c, d",1\n', "line 3: a quoted cell"),
        ('{"text": "a"}\n{"text": "b\n', "line 2, is not valid JSON"),
        ('[{"text": "a"},\n{"text": b}]', "record 2, is not valid JSON"),
        ('{"text": "a"}\n' + "[" * 100_000, "line 2, is not valid JSON"),
        ('{"text": "a"}\n3\n', "record 2, is not an object"),
        ("text,label\n", "no rows"),
        ("", "no rows"),
        ("text\nNiño\n".encode("cp1252"), "line 2, is not UTF-8 text after 'Ni'.*CSV UTF-8"),
        ("text\nNiño\n".encode("utf-16"), "not UTF-8"),
        ("text\nNino\n".encode("utf-16-le"), "not UTF-8"),
    ],
    ids=range(11),
)
def test_read_table_error_names_cause_and_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        parse_table(tmp_path, content)


def test_read_table_rejects_unreadable_files(tmp_path):
    with pytest.raises(UserError, match="line 2, is longer than the limit"):
        parse_table(tmp_path, "text\n" + "a" * (MAX_RECORD_LENGTH + 1))
    with pytest.raises(UserError, match="cannot be read"):
        parse_table(tmp_path, gzip.compress(format_csv().encode())[:-12], "truncated.csv.gz")
    with pytest.raises(UserError, match="cannot be read as Parquet"):
        parse_table(tmp_path, FRAME.to_parquet()[:-9], "truncated.parquet")
    with pytest.raises(UserError, match="UTF-8 CSV"):
        parse_table(tmp_path, b"PK", "book.xlsx")
    with pytest.raises(UserError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(UserError, match="is a directory"):
        read_table(tmp_path)


def test_missing_column_error_lists_available_columns(tmp_path):
    table = parse_table(tmp_path, format_csv())
    assert table.has_column("TEXT") and not table.has_column("body")
    with pytest.raises(UserError, match=r"no column 'body'.*'id', 'text', 'label'"):
        table.get_column("body")


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.parquet"])
def test_random_cells_round_trip_and_match_pandas(tmp_path, name):
    rng = random.Random(0)
    parts = [*'ab ,;|\t""\n\r=ñ語', "text", "NA", "007"]
    for trial in range(60):
        rows = [
            [
                f"{rng.choice(parts)}x" + "".join(rng.choices(parts, k=rng.randrange(6)))
                for _ in "123"
            ]
            for _ in range(rng.randrange(1, 6))
        ]
        write_table(path := tmp_path / f"{trial}{name}", HEADER, iter(rows))
        assert get_rows(read_table(path)) == rows
        if name == "a.csv":
            assert pd.read_csv(path, dtype=str, keep_default_na=False).to_numpy().tolist() == rows


def test_stream_table_equals_read_table(tmp_path):
    records = [{"text": f"row {number} " * 40} for number in range(1000)]
    table = parse_table(tmp_path, json.dumps(records), "long.json")
    batches = list(stream_table(tmp_path / "long.json", batch_size=300))
    assert [len(batch) for batch in batches] == [300, 300, 300, 100]
    assert [cell for batch in batches for cell in batch.cells["text"]] == table.cells["text"]
    assert table.get_column("text") == [record["text"] for record in records]


def test_write_table_preserves_float_precision(tmp_path):
    write_table(tmp_path / "p.csv", ["p", "q"], [[1 / 3, np.float32(0.1)]])
    assert (tmp_path / "p.csv").read_bytes() == b"p,q\n0.3333333333333333,0.10000000149011612\n"


def test_write_table_escapes_formulas_for_spreadsheet(tmp_path):
    write_table(tmp_path / "s.csv", ["=h", "n"], [["=1+1", -1], [" @x", "a"]], for_spreadsheet=True)
    assert (tmp_path / "s.csv").read_text("utf-8") == "\ufeff'=h,n\n'=1+1,-1\n' @x,a\n"


def test_failed_write_creates_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_table(tmp_path / "out.csv", ["n"], ([1 / n] for n in (1, 0)))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "row_count", "column_count"),
    [
        ("qqp-en-20k/quora-dev.csv.gz", 20_214, 5),
        ("alt-filipino/data_fil.txt.gz", 20_106, 2),
        ("alt-filipino/URL.txt.gz", 1_893, 2),
        ("idn-tagged-corpus/Indonesian_Manually_Tagged_Corpus.tsv.gz", 256_622, 2),
        ("wordnet-bahasa/wn-data-ind.tab.gz", 106_688 + 12_862, 4),
        ("stopwords/stopwords-tl.txt", 147, 1),
    ],
)
def test_real_tables_have_documented_sizes(shared_data, name, row_count, column_count):
    table = read_table(shared_data / name, is_tagging=False)
    assert (len(table), len(table.columns)) == (row_count, column_count)


def test_output_format_follows_the_extension(tmp_path):
    records = [{"n": 1, "tags": ["a b", "c"], "mixed": 1}, {"n": None, "tags": [], "mixed": "x"}]
    for name in "a.json", "a.NDJSON", "a.pq", "a.csv":
        write_table(tmp_path / name, list(records[0]), (list(row.values()) for row in records))
    assert json.loads((tmp_path / "a.json").read_text()) == records
    assert list(map(json.loads, (tmp_path / "a.NDJSON").read_text().splitlines())) == records
    assert pd.read_parquet(tmp_path / "a.pq").mixed.tolist() == ["1", "x"]
    assert pd.read_csv(tmp_path / "a.csv").tags.map(json.loads).tolist() == [["a b", "c"], []]
    write_table(tmp_path / "c.parquet", ["metadata"], [[{}]])
    assert pd.read_parquet(tmp_path / "c.parquet").metadata.tolist() == ["{}"]
    for name in "b.xlsx", "b.txt", "b.csv.zip", "b.parquet.gz":
        with pytest.raises(UserError, match="cannot be written as"):
            write_table(tmp_path / name, ["n"], [[1]])
