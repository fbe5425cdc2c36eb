import pytest

from electra_jax.corpus.files.wikitext import extract_paragraphs


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("{{Infobox\n| a = {{plainlist|\n* x\n* y}}\n| b = 1\n}}'''Desa''' ini.", ["Desa ini."]),
        ("Ada {{formatnum:4200}} jiwa.", ["Ada 4200 jiwa."]),
        ("Jauh {{convert|37|km|mi|0|abbr=on}} saja.", ["Jauh 37 km saja."]),
        ("Dari {{convert|5|to|9|C}}, {{cvt|6|ft|2|in|m}}.", ["Dari 5 to 9 °C, 6 ft 2 in."]),
        ("Kata {{lang|fr|[[oui]]}} itu.", ["Kata oui itu."]),
        ("Satu ini. Ada {{penduduk|X}} jiwa. Tiga ini.", ["Satu ini. Tiga ini."]),
        ("Satu ini. Luas <math>x^2</math> meter.", ["Satu ini."]),
        ("Ani (lahir {{tanggal|1|2}}) guru.{{butuh rujukan}} Ya.", ["Ani guru. Ya."]),
        ("Satu<ref>{{cite|a=\n* b</ref> ini<ref name=a/>.\n* butir\nDua.", ["Satu ini.", "Dua."]),
        ("{{mulai}}\n|-\n| a || b\n|}\nSatu.\n{{stub}}", ["Satu."]),
        ("[[Gambar:a.jpg|Foto]]Lihat [[wikt:air|air]] ini.\n[[Kategori:A]]", ["Lihat air ini."]),
        ("Satu ini. Lalu [[rusak di sini. Tiga ini.", ["Satu ini. Tiga ini."]),
    ],
)
def test_wiki_sentence_is_complete_or_removed(markup, expected):
    assert extract_paragraphs(markup, {"file"}, "id") == expected
