import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from electra_jax.common.reporting import (
    DataTable,
    Heading,
    Paragraph,
    Plot,
    Verdict,
    create_figure,
    write_page,
)

MARKUP = '"><script>{{ 7 * 7 }}</script>'


def render_page(tmp_path, blocks):
    write_page(tmp_path / "report.html", MARKUP, blocks)
    return (tmp_path / "report.html").read_text("utf-8")


def create_plot(label):
    figure, (left, right) = create_figure(2)
    left.bar([label, "ภาษาไทย"], [1, 2])
    right.semilogx([1, 1000], [0, 1], label=label)
    right.legend()
    return Plot(figure, MARKUP)


@pytest.mark.slow
def test_write_page_escapes_text_and_references_no_url(tmp_path):
    blocks = [
        Heading(MARKUP),
        Paragraph(MARKUP),
        Verdict(MARKUP, True),
        DataTable([MARKUP], [[MARKUP]]),
    ]
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(render_page(tmp_path, [*blocks, create_plot("a")]))
    assert texts.count(MARKUP) == 8
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert [attributes["src"][:5] for _, attributes in tags if "src" in attributes] == ["data:"]


@pytest.mark.slow
def test_plot_labels_are_not_mathtext(tmp_path):
    label = r"$\nonsense$ <b>"
    svg = base64.b64decode(
        re.search('base64,([^"]+)', render_page(tmp_path, [create_plot(label)]))[1]
    )
    texts = [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert texts.count(label) == 2
    assert {"ภาษาไทย", "100"} <= set(texts)
    assert not any("mathdefault" in text for text in texts)


@pytest.mark.slow
def test_write_page_is_deterministic(tmp_path):
    assert render_page(tmp_path, [create_plot("a")]) == render_page(tmp_path, [create_plot("a")])


def test_only_numeric_columns_are_right_aligned():
    rows = [["1", "53.9% (51.0 to 56.2)", "12 cats", 0.5], ["2", "-1,000", "3", None]]
    assert DataTable("abcd", rows).find_numeric_columns() == {1, 3}


def test_template_renders_each_text_block_type_with_its_element(tmp_path):
    blocks = [Heading("a"), Paragraph("b"), Verdict("c", False), DataTable(["d"], [["e"]])]
    elements = re.findall(r"<(\w+)[^<>]*>([a-e])<", render_page(tmp_path, blocks))
    assert elements == [("h2", "a"), ("p", "b"), ("p", "c"), ("th", "d"), ("td", "e")]
