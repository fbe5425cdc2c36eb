import pytest

from tests.corpus.files.samples import ROWS, format_csv, get_rows, parse_table


@pytest.mark.parametrize(
    ("content", "columns", "row_count"),
    [
        ("Umulan kahapon\t0\nMainit\t1\n", ["1", "2"], 2),
        ("Sino ka\tquestion\nAko\tanswer\nSaan\tquestion\n", ["1", "2"], 3),
        ("kalimat,jenis\nsatu,jawab\ndua,question\n", ["kalimat", "jenis"], 2),
        ("Data, 2020\nkalimat,label\nsatu,1\n", ["kalimat", "label"], 1),
        ("text\nOo, umulan.\nHindi, mainit.\n", ["text"], 2),
        ("kalimat\nYa, hujan.\nPanas.\n", ["kalimat"], 2),
        ("Oo, umulan kahapon.\nHindi, mainit noon.\n", ["1"], 2),
        ("text\nSalamat\nlike, comment, share\nOo\n", ["text"], 3),
        ("kalimat\tjenis\nlike, comment, share\ta\nYa\tb\n", ["kalimat", "jenis"], 2),
        ("a,a,\n1,2,3\n", ["a", "a (2)", "3"], 1),
    ],
)
def test_data_row_is_not_detected_as_header(tmp_path, content, columns, row_count):
    table = parse_table(tmp_path, content)
    assert (table.columns, len(table)) == (columns, row_count)


def test_text_file_has_one_text_per_line(tmp_path):
    lines = ["Magandang umaga", '"Oo," sabi niya', "Salamat"]
    assert parse_table(tmp_path, "\n".join(lines), "new.txt").get_column("1") == lines


@pytest.mark.parametrize(
    "lines",
    [
        ["Harga naik 1,5 persen.", "Saham turun 2,3 persen.", "Emas naik 0,5 persen."],
        ["Harga naik 1,5 persen", "Saham turun 2,3 persen"],
        ["Satu; dua.", "Tiga; empat."],
        ["Berita | Hari ini", "Olahraga | Kemarin"],
        ['"Saya tidak tahu.', "Dia pergi.", 'Kami datang."', "Selesai."],
        ['"Wholly quoted."', "Plain."],
        ["Like, comment, share", "Ya, tentu, saja"],
        ["Pagi", "Siang", "Comment", "Malam"],
    ],
)
def test_separators_and_quotes_in_text_file_are_literal(tmp_path, lines):
    assert parse_table(tmp_path, "\n".join(lines), "new.txt").cells == {"1": lines}


def test_text_file_with_a_header_is_a_table(tmp_path):
    assert get_rows(parse_table(tmp_path, format_csv(), "a.txt")) == ROWS
    assert parse_table(tmp_path, "kalimat,jenis\nsatu,a\n", "b.txt").columns == ["kalimat", "jenis"]
    assert parse_table(tmp_path, "text\nNaik 1,5\n", "c.txt").cells == {"text": ["Naik 1,5"]}
