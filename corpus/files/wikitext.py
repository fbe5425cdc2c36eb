"""Extract the prose of one page of MediaWiki markup.

Templates cannot be expanded without the wiki. One whose text is unknown leaves a placeholder, and
the parenthesis or sentence that contains a placeholder is removed entirely.
"""

import re
from collections.abc import Container

import mwparserfromhell
import regex
from mwparserfromhell.nodes import (
    Comment,
    ExternalLink,
    Heading,
    HTMLEntity,
    Node,
    Tag,
    Template,
    Text,
    Wikilink,
)
from mwparserfromhell.wikicode import Wikicode

from electra_jax.corpus.sentences import TERMINATOR, split_sentences

PLACEHOLDER = "\ufffc"
# MediaWiki removes these before it parses, so unbalanced markup inside them has no effect.
COMMENT_OR_REFERENCE = regex.compile(
    r"<!--.*?(?:-->|$)|<ref\b[^<>]*/\s*>|<ref\b[^<>]*>(?:(?!<ref\b).)*?</ref\s*>",
    regex.DOTALL | regex.IGNORECASE,
)
REMOVED_BLOCK_TAGS = {
    *("references", "table", "gallery", "timeline", "imagemap", "ul", "ol", "dl", "pre"),
    *("graph", "mapframe", "templatedata", "includeonly", "h1", "h2", "h3", "h4", "hr"),
}
PLACEHOLDER_TAGS = {"math", "chem", "ce", "hiero", "score", "syntaxhighlight", "source"}
PARAGRAPH_TAGS = {"p", "div", "blockquote", "center", "poem"}
# A category or another language's page. Their prefixes vary by language, and unlike a title
# such as "Alien: Covenant" they have no space after the colon.
PREFIXED_TITLE = re.compile(r"[^:\s]+:\S")
MEDIA_TITLE = re.compile(r"[^:]+:.*\.(?:jpe?g|png|gif|svg|tiff?|og[gva]|webm|webp|pdf)", re.I)

# Templates under their English names, which most other wikis also define.
FOOTNOTE_TEMPLATE = re.compile(
    r"sfn\w*|efn.*|refn?|rp?|cn|fact|citation needed|clarify|anchor|#tag:ref"
)
LAST_ARGUMENT_TEMPLATES = {"lang", "transl", "nowrap", "nobr", "small", "smaller", "sc"}
CONSTANT_TEMPLATES = {
    **{"nbsp": " ", "ndash": "–", "mdash": "—", "'": "’", "'s": "’s"},
    **dict.fromkeys(["snd", "spnd", "spaced ndash"], " – "),
}
# The input of {{convert}}, with its arguments joined by spaces: "5 to 9 km", "6 ft 2 in".
NUMBER, UNIT = r"[-−+]?\d[\d,.]*", r"[A-Za-z°][A-Za-z/]*[23]?(?= |$)"
QUANTITY = re.compile(
    rf"{NUMBER}(?: (?:to|and|or|by|x|-|–) {NUMBER})* {UNIT}(?: {NUMBER} {UNIT})*(?! {NUMBER} \w)"
)

FORMATTING = re.compile(r"'{2,}|__[^\W\d]+__")
# List items, unparsed table rows and headings, and lines that have only templates.
NON_PROSE_LINE = re.compile(
    rf"^(?::*[*#;]|[ :]*(?:[|!]|\{{\|)|=.*=\s*$|[ :]*{PLACEHOLDER}[ .,{PLACEHOLDER}]*$).*", re.M
)
INDENTED_LINE = re.compile(r"^:+(.*)", re.MULTILINE)
# Directly after punctuation, or alone at a paragraph's end, a template is a footnote.
FOOTNOTE_PLACEHOLDER = regex.compile(
    rf"(?<=[\p{{STerm}},;][\"”»')]?){PLACEHOLDER}+(?=\s|$)|(?<={TERMINATOR}) [ {PLACEHOLDER}]+$"
)
INCOMPLETE_PARENTHESIS = regex.compile(
    rf" ?[(（](?:[\s,;]*|[^()（）{PLACEHOLDER}]*+{PLACEHOLDER}[^()（）]*+)[)）]"
)
INCOMPLETE_TEXT = re.compile(rf"{PLACEHOLDER}|\{{\{{|\}}\}}|\[\[|\]\]|\{{\||\|\}}|</?[a-z]+[ >/]")


def extract_paragraphs(markup: str, hidden_namespaces: Container[str], language: str) -> list[str]:
    """Return the paragraphs of `markup`, without lists, tables, captions or references.

    `hidden_namespaces` has the casefolded names of the file and category namespaces.
    """
    code = mwparserfromhell.parse(COMMENT_OR_REFERENCE.sub("", markup), skip_style_tags=True)
    text = FORMATTING.sub("", _Renderer(hidden_namespaces).render_code(code))
    text = INDENTED_LINE.sub(r"\n\1\n", NON_PROSE_LINE.sub("", text))
    # In wiki markup only a blank line ends a paragraph.
    blocks = (" ".join(block.split()) for block in re.split(r"\n\s*\n", text))
    return list(filter(None, (_remove_incomplete_text(block, language) for block in blocks)))


def _remove_incomplete_text(paragraph: str, language: str) -> str:
    if PLACEHOLDER in paragraph:
        paragraph = FOOTNOTE_PLACEHOLDER.sub("", paragraph)
    paragraph = INCOMPLETE_PARENTHESIS.sub("", paragraph)
    if INCOMPLETE_TEXT.search(paragraph):
        sentences = split_sentences(paragraph, language)
        paragraph = " ".join(text for text in sentences if not INCOMPLETE_TEXT.search(text))
    return paragraph.strip() if any(map(str.isalpha, paragraph)) else ""


class _Renderer:
    def __init__(self, hidden_namespaces: Container[str]) -> None:
        self.hidden_namespaces = hidden_namespaces

    def render_code(self, code: Wikicode) -> str:
        parts = ["\n"]
        for node in code.nodes:
            text = self.render_node(node)
            if text == PLACEHOLDER and parts[-1].endswith("\n") and "\n" in node:
                # A multi-line template at the start of a line is an infobox, not inline text.
                text = "\n\n"
            if text:
                parts.append(text)
        return "".join(parts[1:])

    def render_node(self, node: Node) -> str:
        match node:
            case Text():
                return node.value
            case HTMLEntity():
                return node.normalize()
            case Wikilink():
                return self.render_link(node)
            case ExternalLink() if node.brackets:
                return self.render_code(node.title) if node.title else ""
            case ExternalLink():
                return str(node.url)
            case Template():
                return self.render_template(node)
            case Tag():
                return self.render_tag(node)
            case Heading():
                return "\n\n"
            case Comment():
                return ""
        return PLACEHOLDER

    def render_link(self, link: Wikilink) -> str:
        title = self.render_code(link.title).strip()
        prefix, colon, _ = title.partition(":")
        is_hidden = colon and prefix.strip().casefold() in self.hidden_namespaces
        if is_hidden or MEDIA_TITLE.fullmatch(title):
            return ""
        if link.text:
            return self.render_code(link.text)
        return PLACEHOLDER if PREFIXED_TITLE.match(title.lstrip(":")) else title.lstrip(":")

    def render_tag(self, tag: Tag) -> str:
        name = str(tag.tag).lower()
        if name in REMOVED_BLOCK_TAGS:
            return "\n\n"
        if tag.wiki_markup:
            return str(tag.wiki_markup)
        if name in PLACEHOLDER_TAGS:
            return PLACEHOLDER
        if name == "br":
            return " "
        text = self.render_code(tag.contents) if tag.contents and name != "ref" else ""
        return f"\n\n{text}\n\n" if name in PARAGRAPH_TAGS else text

    def render_template(self, template: Template) -> str:
        name = self.render_code(template.name).strip().replace("_", " ").lower()
        if FOOTNOTE_TEMPLATE.fullmatch(name):
            return ""
        if name.startswith("formatnum:"):
            return name.partition(":")[2].strip() or PLACEHOLDER
        if name not in {"convert", "cvt", *LAST_ARGUMENT_TEMPLATES}:
            return CONSTANT_TEMPLATES.get(name, PLACEHOLDER)
        positional = (param for param in template.params if str(param.name).strip().isdigit())
        arguments = [self.render_code(param.value).strip() for param in positional]
        if name in LAST_ARGUMENT_TEMPLATES:
            return arguments[-1] if arguments else PLACEHOLDER
        quantity = QUANTITY.match(" ".join(arguments))
        return re.sub(r" ([CF])$", r" °\1", quantity[0]) if quantity else PLACEHOLDER
