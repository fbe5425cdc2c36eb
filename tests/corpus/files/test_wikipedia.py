import bz2
from xml.sax.saxutils import escape

import pytest

from electra_jax.corpus.files.articles import read_articles
from electra_jax.corpus.gensim_tools import download_sample
from tests.corpus.files.samples import read_paragraphs, write_files

ENGLISH_DUMP = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"


def test_dump_yields_only_article_prose(tmp_path):
    markup = """{{Infobox|pangalan=[[Boracay]]}}__NOTOC__
[[Talaksan:B.jpg|thumb|Ang [[dalampasigan]]]]
Ang '''Boracay''' ({{IPA|bo}}) ay [[pulo|isang pulo]]<ref>Aklat, p. 3</ref> sa
[[Aklan]].<!-- tala -->
== Kasaysayan ==
Kinunan dito ang ''[[Alien: Covenant]]''&nbsp;noon.
{| class="wikitable"
| 1 || 2
|}
* [https://example.org Kawing]
[[Kategorya:Mga pulo]] [[en:Boracay]]"""
    page = "<page>\n<title>{}</title><ns>{}</ns>{}<revision><text>{}</text></revision></page>\n"
    dump = (
        '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">\n<siteinfo><namespaces>'
        '<namespace key="6">Talaksan</namespace></namespaces></siteinfo>\n'
        + page.format("Boracay", 0, "", escape(markup))
        + page.format("Usapan:Boracay", 1, "", "Usapan.")
        + page.format("Borakay", 0, '<redirect title="Boracay"/>', "#REDIRECT [[Boracay]]")
        + "</mediawiki>"
    )
    write_files(tmp_path, {"tlwiki-pages-articles1.xml-p1p9.bz2": bz2.compress(dump.encode())})
    (article,) = read_articles([tmp_path])
    assert article.title == "Boracay"
    assert article.paragraphs == (
        "Ang Boracay ay isang pulo sa Aklan.",
        "Kinunan dito ang Alien: Covenant noon.",
    )


@pytest.mark.slow
def test_english_wikipedia_sample_has_no_markup(tmp_path):
    pages = bz2.decompress(download_sample(ENGLISH_DUMP).read_bytes()).split(b"</page>")
    actual = read_paragraphs(
        write_files(tmp_path, {"a.xml": b"</page>".join([*pages[:90], b"</mediawiki>"])})
    )
    text = "\n".join(paragraph for article in actual for paragraph in article)
    assert len(text.split()) > 50_000
    assert not [token for token in ("{{", "}}", "[[", "]]", "<ref", "{|", "'''") if token in text]
