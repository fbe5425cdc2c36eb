import textwrap

import pytest

from electra_jax.corpus.files.articles import Article, read_articles, write_articles
from tests.corpus.files.samples import format_json_lines, read_paragraphs, write_files
from tests.corpus.nli.news import make_news


@pytest.mark.parametrize(
    "markup",
    [
        "<p>R&amp;D rose.</p><p>It&#8217;s 5 &lt; 6.</p>",
        "<DIV class='a'><P>R&D\n  <b>ro</b>se.<P>It’s 5 < 6.</DIV>",
        "R&amp;D rose.<br />It&rsquo;s&nbsp;5 &lt; 6.",
        'R&D <a href="/?a=1&b=2">rose</a>.\nIt’s 5 < 6.',
        "&lt;p&gt;R&amp;amp;D rose.&lt;/p&gt;&lt;p&gt;It’s 5 &amp;lt; 6.&lt;/p&gt;",
        "<p> R&D rose.<p> It’s 5 < 6.",
        "<p class=a>R&D rose.<img src=a.jpg width=5><p class=b>It’s 5 < 6.",
        "R&D rose.<hr>It’s 5 < 6.",
        "<li>R&D rose.<li>It’s 5 < 6.",
        "<![CDATA[<p>R&D rose.</p><p>It’s 5 < 6.</p>]]>",
        "R&amp;amp;D rose.\nIt&#x2019;s 5 < 6.",
        "<style>p {}</style><p>R&D rose.<o:p></o:p></p><!-- ad --><script>a<b</script>"
        '<figure><img src="a"><figcaption>Photo</figcaption></figure><ul><li>It’s 5 < 6.</ul>',
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
def test_html_is_converted_to_plain_paragraphs(tmp_path, markup, name):
    content = markup if name == "a.txt" else format_json_lines([markup])
    assert read_paragraphs(write_files(tmp_path, {name: content})) == [("R&D rose.", "It’s 5 < 6.")]


def test_html_page_in_directory_is_one_article(tmp_path):
    page = "<head><title>Baha</title><meta charset=utf-8>\n\n<nav>Home</nav><p>Isa.\n\n<p>Dalawa."
    write_files(tmp_path, {"a.html": page, "b": f"<!DOCTYPE html>\n{page}"})
    actual = [(article.title, article.paragraphs) for article in read_articles([tmp_path])]
    assert actual == 2 * [("Baha", ("Isa.", "Dalawa."))]


def test_text_that_only_resembles_html_is_unchanged(tmp_path):
    expected = [("a <b and c> d, <unk>, the <p> tag", "AT&T; /?a=1&copy=2 <ana@example.org>")]
    texts = ["\n".join(expected[0]), "<p>an <unk> word</p>"]
    paths = write_files(tmp_path, {"a.jsonl": format_json_lines(texts)})
    assert read_paragraphs(paths) == [*expected, ("an <unk> word",)]


@pytest.mark.parametrize("sentence", ["If a<b then stop.", "An arrow <!-- points left."])
@pytest.mark.parametrize("template", ["{}\nNext.", "{}<br>Next.", "<p>{}</p><p>Next.</p>"])
def test_unclosed_tag_or_comment_removes_no_text(tmp_path, sentence, template):
    paths = write_files(tmp_path, {"a.jsonl": format_json_lines([template.format(sentence)])})
    assert read_paragraphs(paths) == [(sentence, "Next.")]


def test_written_articles_are_not_decoded_again(tmp_path):
    expected = ("Write <b>bold</b> and &amp; so.", *textwrap.wrap(" ".join(make_news(1)[0]), 60))
    write_articles(tmp_path / "a.jsonl", [Article("a", "", expected)])
    assert read_paragraphs([tmp_path / "a.jsonl"]) == [expected]
