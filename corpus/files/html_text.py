"""Extract the text of HTML pages and fragments."""

import html
import re
from html.entities import html5
from html.parser import HTMLParser

BLOCK_TAGS = (
    "address|article|blockquote|body|caption|center|dd|div|dl|dt|figure|form|h1|h2|h3|h4|h5|h6|"
    "header|hr|html|li|main|ol|p|pre|section|table|td|th|tr|ul"
)
INLINE_TAGS = "a|abbr|b|cite|code|em|font|i|mark|q|s|small|span|strong|sub|sup|time|u"
# Elements whose content is code, navigation or a caption.
SKIPPED_TAGS = (
    "aside|audio|button|figcaption|footer|iframe|nav|noscript|rp|rt|script|select|style|svg|"
    "template|title|video"
)
KNOWN_TAGS = f"{BLOCK_TAGS}|{INLINE_TAGS}|{SKIPPED_TAGS}"
BLOCK_NAMES, SKIPPED_NAMES = frozenset(BLOCK_TAGS.split("|")), frozenset(SKIPPED_TAGS.split("|"))
KNOWN_NAMES = frozenset(f"{KNOWN_TAGS}|col|head|img|tbody|thead|wbr".split("|"))
# Prose can contain "a <b", "<unk>" or "the <p> element", so an opening tag alone is not enough.
MARKUP = re.compile(
    rf"<(?:/(?:{KNOWN_TAGS})\s*>|/?[bh]r\s*/?>|!--|!\[CDATA\[|(?:p|li)>(?=\S)|(?<!\w <)(?:p|li)>"
    rf"|(?:{KNOWN_TAGS}|br|img)\s+[\w-]+=(?:[\"']|[^\s<>]+>|[^\s<>]+\s+[\w-]+=))",
    re.IGNORECASE,
)
CDATA_DELIMITER = re.compile(r"<!\[CDATA\[|\]\]>")
# The "<" of "a<b", which the parser would read as a tag up to the next ">".
LESS_THAN_SIGN = re.compile(r"<(?=[A-Za-z][^<>=]*+(?:<|\Z))")
CLOSING_TAG = re.compile(r"</([\w:-]+)")
# Only with its semicolon: html.unescape would also decode the "&copy" of a URL's "&copy=1".
CHARACTER_REFERENCE = re.compile(r"&(?:amp;)*(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z0-9]{2,32};)")
HTML_WHITESPACE = re.compile(r"[ \t\r\n\f]+")


def strip_html(text: str) -> str:
    """Return `text` without HTML markup. Text that has none is returned unchanged.

    Block elements are separated by a blank line, and `<br>` becomes a newline.
    """
    if "&" in text and not MARKUP.search(text):
        # This also exposes the escaped markup of feeds.
        text = CHARACTER_REFERENCE.sub(_decode_reference, text)
    return parse_html(text)[1] if "<" in text and MARKUP.search(text) else text


def parse_html(markup: str) -> tuple[str, str]:
    """Return the title and the text of an HTML page or fragment."""
    parser = _TextExtractor(set(CLOSING_TAG.findall(markup.lower())))
    parser.feed(_escape_unclosed_markup(CDATA_DELIMITER.sub("", markup)))
    parser.close()
    return " ".join(parser.title.split()), re.sub("  +", " ", "".join(parser.parts))


def _escape_unclosed_markup(markup: str) -> str:
    """Escape each tag or comment that never closes, so that the text after it is preserved."""
    before, comment_end, after = LESS_THAN_SIGN.sub("&lt;", markup).rpartition("-->")
    return before + comment_end + after.replace("<!--", "&lt;!--")


def _decode_reference(match: re.Match[str]) -> str:
    if match[1].startswith("#") or match[1] in html5:
        return html.unescape(f"&{match[1]}")
    return match[0].replace("amp;", "")


class _TextExtractor(HTMLParser):
    def __init__(self, closed_tags: set[str]) -> None:
        super().__init__()
        self.closed_tags = closed_tags
        self.title = ""
        self.parts: list[str] = []
        self.skipped_tag, self.skipped_depth = "", 0
        self.in_paragraph = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.skipped_depth:
            self.skipped_depth += tag == self.skipped_tag
        elif tag in SKIPPED_NAMES and tag in self.closed_tags:
            self.skipped_tag, self.skipped_depth = tag, 1
        elif tag == "br":
            self.parts.append("\n")
        elif tag in BLOCK_NAMES:
            self.parts.append("\n\n")
            self.in_paragraph = tag == "p"
        elif not (tag in KNOWN_NAMES or tag in self.closed_tags or any(dict(attrs).values())):
            # Text in angle brackets, such as <unk> or a mail address.
            self.parts.append(self.get_starttag_text() or "")

    def handle_endtag(self, tag: str) -> None:
        if self.skipped_depth:
            self.skipped_depth -= tag == self.skipped_tag
        elif tag == "br":
            self.parts.append("\n")
        elif tag in BLOCK_NAMES:
            self.parts.append("\n\n")
            self.in_paragraph = False

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "br" or tag in BLOCK_NAMES:
            self.handle_starttag(tag, attrs)

    def handle_data(self, data: str) -> None:
        if not self.skipped_depth:
            # Outside <p>, newlines are preserved: plain text with a few tags has no other breaks.
            self.parts.append(HTML_WHITESPACE.sub(" ", data) if self.in_paragraph else data)
        elif self.skipped_tag == "title":
            self.title = self.title or data
