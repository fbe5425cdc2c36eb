"""Read the prose of the articles in a MediaWiki XML dump."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.lines import read_lines
from electra_jax.corpus.files.prose import RawDocument
from electra_jax.corpus.files.wikitext import extract_paragraphs

ARTICLE_NAMESPACE = "0"
FILE_AND_CATEGORY_NAMESPACES = ("6", "14")
XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def read_dump(file: Path) -> Iterator[RawDocument]:
    """Yield the articles in `file`, without redirects or pages of other namespaces."""
    parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
    root, start_line, namespaces = None, 0, {"file", "image", "category"}
    language = "en"
    try:
        for line_number, line in enumerate(read_lines(file), 1):
            parser.feed(line)
            for event, element in parser.read_events():  # type: ignore[misc]
                assert isinstance(element, Element)
                root = element if root is None else root
                tag = element.tag.rpartition("}")[2]
                if (event, tag) == ("start", "mediawiki"):
                    language = element.get(XML_LANGUAGE, language)
                elif (event, tag) == ("end", "namespace"):
                    if element.text and element.get("key") in FILE_AND_CATEGORY_NAMESPACES:
                        namespaces.add(element.text.casefold())
                elif (event, tag) == ("start", "page"):
                    start_line = max(line_number, start_line + 1)
                elif (event, tag) == ("end", "page"):
                    if paragraphs := _extract_article(element, namespaces, language):
                        yield start_line, element.findtext("{*}title", ""), paragraphs
                    root.clear()
        parser.close()
    except ParseError as error:
        raise UserError(f"{file} is corrupt or truncated: {error}. Download it again.") from None


def _extract_article(page: Element, namespaces: set[str], language: str) -> list[str]:
    revisions = page.findall("{*}revision/{*}text")
    is_article = page.findtext("{*}ns", ARTICLE_NAMESPACE) == ARTICLE_NAMESPACE
    if not is_article or not revisions or page.find("{*}redirect") is not None:
        return []
    return extract_paragraphs(revisions[-1].text or "", namespaces, language)
