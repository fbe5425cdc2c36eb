import html
import re

import pytest
from markdown_it import MarkdownIt

from electra_jax.eval.documents import escape_latex, escape_markdown
from tests.eval.conftest import read_csv_rows

NAME = r"=<b>a|b</b> *c* [d](e) $f_{g}$ \input{h} &amp; 5% #i ~j^ `k`"


def render_markdown(markdown):
    return MarkdownIt().enable(["table", "strikethrough"]).render(markdown)


@pytest.mark.parametrize("text", [NAME, "- a", "1. b", "# c", "---", "_d_ e_f", "> g", "~~h~~"])
def test_escape_markdown_renders_text_literally(text):
    paragraph = re.fullmatch("<p>([^<]*)</p>\n", render_markdown(escape_markdown(text)))
    assert html.unescape(paragraph[1]) == text


def test_escape_latex_escapes_all_special_characters():
    escapes = r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*`]?\}"
    assert not set(re.sub(escapes, "", escape_latex(NAME))) & set("\\{}$&#^_%~<>|[]")


@pytest.mark.slow
def test_row_name_is_escaped_in_every_output_file(cli, fake_finetune, recipe, encoder, tmp_path):
    file = recipe(f"title = '{NAME}'\npercents = [100, 10]", [f"'{NAME}'", "plain"])
    assert cli("sweep", file, "--out", tmp_path / "out")[0] == 0
    page, markdown, latex = (
        (tmp_path / "out" / f"report.{kind}").read_text() for kind in ("html", "md", "tex")
    )
    for document in page, render_markdown(markdown):
        cells = [html.unescape(cell) for cell in re.findall("<td[^>]*>([^<]*)</td>", document)]
        assert NAME in cells and "<b>" not in document
    assert escape_latex(NAME) in latex and r"\input" not in latex
    assert read_csv_rows(tmp_path / "out" / "results.csv")[0]["model"] == f"'{NAME}"
    assert (tmp_path / "out" / re.search(r"\((figures/.*)\)", markdown)[1]).exists()
