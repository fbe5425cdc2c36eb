import bz2
import gzip
import json
import os

import pandas as pd
import pytest

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import hash_files
from electra_jax.corpus.files.articles import read_articles, write_articles
from tests.corpus.files.samples import read_paragraphs, write_files

STORIES = [("Umulan sa hilaga-kanluran.", 'Sabi ni Niño, "baha na".'), ("Tumaas ang presyo.", "NA")]
TEXTS = ["\n".join(story) for story in STORIES]
SERIALIZATIONS = {
    "lines.jsonl": "".join(json.dumps({"id": 1, "Text": text}) + "\n" for text in TEXTS),
    "lists.json": "".join(json.dumps({"paragraphs": story}) + "\n" for story in STORIES),
    "tokens.jsonl": "".join(
        json.dumps({"paragraphs": [[line.split()] for line in story]}) + "\n" for story in STORIES
    ),
    "array.json": json.dumps([{"body": story} for story in STORIES]),
    "strings.json": json.dumps(TEXTS),
    "table.csv": pd.DataFrame({"date": "2020", "Article": TEXTS}).to_csv(sep=";"),
    "lists.csv": pd.DataFrame({"body": map(list, STORIES)}).to_csv(),
    "excel.txt": pd.DataFrame({"content": TEXTS}).to_csv(sep="\t"),
    "lists.parquet": pd.DataFrame({"paragraphs": map(list, STORIES)}).to_parquet(),
    "blank.txt": "\n\n".join(TEXTS),
    "windows.txt": "\ufeff\r\n" + "\n \n\n".join(TEXTS).replace("\n", "\r\n"),
    "no-break-spaces.txt": "\n\n".join(TEXTS).replace(" ", "\xa0"),
    "decomposed.txt": "\n\n".join(TEXTS).replace("ñ", "n\u0303"),
    "blank.txt.gz": gzip.compress("\n\n".join(TEXTS).encode()),
    "blank.bz2": bz2.compress("\n\n".join(TEXTS).encode()),
    "newsph.txt": "".join(f"= Title =\n\n{text}\n" for text in TEXTS),
    "wikitext.txt": "".join(
        f" = T = \n\n {first.replace('-', ' @-@ ')} \n\n = = Part = = \n\n {second} \n\n"
        for first, second in STORIES
    ),
    "wiki_00": "".join(f'<doc id="1" url="" title="T">\nT\n\n{text}\n</doc>\n' for text in TEXTS),
    "ids.txt": "".join(
        f"SNT.{story_index}.{line_index}\t{line}\n"
        for story_index, story in enumerate(STORIES)
        for line_index, line in enumerate(story)
    ),
}


@pytest.mark.parametrize("name", SERIALIZATIONS)
def test_read_articles_returns_same_paragraphs_for_every_serialization(tmp_path, name):
    write_files(tmp_path, {name: SERIALIZATIONS[name]})
    assert read_paragraphs([tmp_path / name]) == read_paragraphs([tmp_path]) == STORIES


def test_read_articles_returns_titles_and_sources(tmp_path):
    write_files(tmp_path, {"2020/a.txt": "= Una =\n\nIsa.\n= Ikalawa =\nDalawa.\n"})
    write_files(tmp_path, {"b.jsonl": '\n{"Headline": "Ikatlo", "text": "Tatlo."}\n'})
    actual = [(article.source, article.title) for article in read_articles([tmp_path])]
    assert actual == [("2020/a.txt:1", "Una"), ("2020/a.txt:4", "Ikalawa"), ("b.jsonl:2", "Ikatlo")]


def test_sources_are_unique_and_a_file_is_read_once(tmp_path):
    paths = write_files(
        tmp_path,
        {"a/n.json": SERIALIZATIONS["array.json"], "b/n.json": SERIALIZATIONS["array.json"]},
    )
    sources = [article.source for article in read_articles([*paths, tmp_path / "a"])]
    assert sources == ["n.json:1", "n.json:2", "n.json (2):1", "n.json (2):2"]


@pytest.mark.parametrize("separator", ["\n", "\n\n"])
def test_each_short_file_in_directory_is_one_article(tmp_path, separator, capsys):
    paths = write_files(
        tmp_path, {f"{index}.txt": separator.join(story) for index, story in enumerate(STORIES)}
    )
    write_files(tmp_path, {"README.md": "About", "LICENSE": "MIT", "a.jpg": b"\xff", ".git/x": "x"})
    assert read_paragraphs([tmp_path]) == read_paragraphs(paths) == STORIES
    assert "skipped 3 file(s)" in capsys.readouterr().err


def test_each_shard_in_directory_has_several_articles(tmp_path):
    write_files(
        tmp_path, {"0.txt": SERIALIZATIONS["blank.txt"], "1.txt": SERIALIZATIONS["blank.txt"]}
    )
    assert read_paragraphs([tmp_path]) == 2 * STORIES


def test_single_late_heading_does_not_merge_documents(tmp_path):
    text = "\n\n".join([*TEXTS * 3, "= x =", *TEXTS])
    assert read_paragraphs(write_files(tmp_path, {"a.txt": text})) == [
        *STORIES * 3,
        ("= x =",),
        *STORIES,
    ]


def test_nonstandard_column_name_requires_text_column(tmp_path):
    paths = write_files(tmp_path, {"a.csv": pd.DataFrame({"judul": "x", "isi": TEXTS}).to_csv()})
    with pytest.raises(UserError, match=r"'judul', 'isi'.*--text-column"):
        read_paragraphs(paths)
    assert read_paragraphs(paths, text_column="ISI") == STORIES


def test_rows_without_text_are_logged(tmp_path, capsys):
    paths = write_files(tmp_path, {"a.jsonl": '{"text": null}\n{"text": "a"}\n{"url": "b"}'})
    assert read_paragraphs(paths) == [("a",)]
    assert "2 row(s) with no text (lines 1, 3)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no text"),
        ({"a.txt": " \n\n"}, "no text"),
        ({"a.txt": "Niño".encode("cp1252")}, "a.txt, line 1, is not UTF-8"),
        ({"a.xml": "<rss/>"}, "not a Wikipedia dump"),
        ({"a.xml": "<mediawiki><page>"}, "corrupt or truncated"),
        ({"a.jsonl": '{"text": [{"a": 1}]}'}, "line 1: the text must be a string"),
    ],
)
def test_read_articles_error_names_cause(tmp_path, files, message):
    write_files(tmp_path, files)
    with pytest.raises(UserError, match=message):
        read_paragraphs([tmp_path])


def test_linked_directories_are_read_once(tmp_path):
    paths = write_files(
        tmp_path, dict.fromkeys(["in/a.json", "target/b.json"], SERIALIZATIONS["array.json"])
    )
    (tmp_path / "in/link").symlink_to("../target")
    (tmp_path / "target/cycle").symlink_to("../in")
    sources = [article.source for article in read_articles([tmp_path / "in"])]
    assert sources == ["a.json:1", "a.json:2", "link/b.json:1", "link/b.json:2"]
    assert hash_files([tmp_path / "in"]) == hash_files(paths)


@pytest.mark.parametrize(
    ("create_file", "message"),
    [(os.mkfifo, "pipe"), (lambda path: path.symlink_to("missing"), "broken symbolic link")],
)
def test_special_file_in_directory_is_refused(tmp_path, create_file, message):
    write_files(tmp_path, {"a.txt": SERIALIZATIONS["blank.txt"]})
    create_file(tmp_path / "b.txt")
    with pytest.raises(UserError, match=rf"b\.txt.*{message}"):
        read_paragraphs([tmp_path])


@pytest.mark.slow
@pytest.mark.parametrize("command", [["inspect"], ["nli", "--language", "tl", "--out", "out"]])
def test_text_column_without_a_table_is_refused(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"a.txt": SERIALIZATIONS["blank.txt"]})
    exit_code, _, stderr = cli("corpus", command[0], "a.txt", *command[1:], "--text-column", "isi")
    assert exit_code == 2 and "--text-column isi has no effect" in stderr


def test_write_articles_round_trips(tmp_path):
    articles = list(read_articles(write_files(tmp_path, {"a.txt": SERIALIZATIONS["newsph.txt"]})))
    write_articles(tmp_path / "b.jsonl", articles)
    actual = read_articles([tmp_path / "b.jsonl"])
    assert [(article.title, article.paragraphs) for article in actual] == [
        ("Title", story) for story in STORIES
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "article_count", "paragraph_count"),
    [
        ("alt-filipino/data_fil.txt.gz", 1_888, 20_106),
        ("fake-news-filipino", 3_206, 3_206),
        ("indosum-dev", 3_743, None),
    ],
)
def test_real_corpora_have_documented_sizes(shared_data, name, article_count, paragraph_count):
    actual = read_paragraphs([shared_data / name])
    assert len(actual) == article_count
    assert paragraph_count in (None, sum(map(len, actual)))
