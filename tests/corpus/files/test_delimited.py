import pytest

from electra_jax.corpus.files.tables import stream_table
from tests.corpus.files.samples import get_rows, parse_table


@pytest.mark.parametrize(
    "texts",
    [
        ['"Never closed', "plain", "more"],
        ['"Opened here', "would be swallowed", 'and closed here"'],
        ['"Yes," he said.', '"Wholly quoted."', 'A 5" nail'],
        [*["plain"] * 30_000, '"Opened far down', 'closed"'],
    ],
    ids=["unclosed", "merging", "mixed", "late"],
)
def test_unbalanced_quotes_in_glue_files_are_literal(tmp_path, texts):
    content = "sentence\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)
    assert parse_table(tmp_path, content).get_column("sentence") == texts


def test_short_rows_are_logged_with_line_numbers(tmp_path, capsys):
    table = parse_table(tmp_path, "id\ttext\tlabel\n1\ta\t1\n2\tbro\nken\t0\n3\te\t0\n")
    assert table.lines == [2, 3, 4, 5]
    assert "2 row(s) have fewer than 3 cells" in (stderr := capsys.readouterr().err)
    assert "lines 3, 4" in stderr


def test_unquoted_carriage_return_does_not_split_row(tmp_path):
    table = parse_table(tmp_path, "text,label\nuna\rikalawa,0\nikatlo\r,1\n")
    assert get_rows(table) == [["una ikalawa", "0"], ["ikatlo ", "1"]]
    assert len(parse_table(tmp_path, "text,label\ra,0\rb\rc,1\r")) == 3


@pytest.mark.parametrize(
    ("content", "expected_lines"),
    [
        ('text\na\n""\nb\n""\n', [2, 3, 4, 5]),
        ("text\n\na\n\n\nb\n\n", [3, 4, 5, 6]),
        ("s1,s2\na,b\n\n,\nc,d\n", [2, 4, 5]),
        ("Satu dua.\t1\n\t\nTiga empat.\t0\n", [1, 2, 3]),
    ],
)
def test_keep_empty_rows_yields_rows_of_empty_cells(tmp_path, content, expected_lines):
    (tmp_path / "data.csv").write_text(content)
    assert next(stream_table(tmp_path / "data.csv", keep_empty_rows=True)).lines == expected_lines
