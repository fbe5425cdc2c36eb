"""Standard column names, and name matching that ignores case and punctuation."""

import re
from collections.abc import Collection, Iterable

# All of these are results of `normalize_name`.
PAIR_COLUMN_NAMES = (
    ("s1", "s2"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("text1", "text2"),
    ("text", "textpair"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("1string", "2string"),
    ("question", "sentence"),
)
TEXT_COLUMN_NAMES = (
    *("text", "paragraphs", "body", "content", "article", "articletext", "fulltext", "maintext"),
    *("sentence", "document", "review", "tweet", "comment", "message"),
)
TITLE_COLUMN_NAMES = ("title", "headline")
LABEL_COLUMN_NAMES = (
    "labels",
    "goldlabel",
    "isduplicate",
    "category",
    "class",
    "target",
    "sentiment",
    "topic",
)
WORD_COLUMN_NAMES = ("tokens", "words")
TAG_COLUMN_NAMES = ("tags", "nertags", "postags", "upos")
SCORE_COLUMN_NAMES = ("score", "similarity", "similarityscore", "relatednessscore")
STANDARD_COLUMN_NAMES = frozenset({"id", "label"}).union(
    TEXT_COLUMN_NAMES, TITLE_COLUMN_NAMES, LABEL_COLUMN_NAMES, *PAIR_COLUMN_NAMES
)


def normalize_name(name: str) -> str:
    """Remove case, spaces and punctuation from `name`: "Question_1" becomes "question1"."""
    return re.sub(r'[\s_#."-]+', "", name).casefold()


def is_standard_name(name: str) -> bool:
    return normalize_name(name) in STANDARD_COLUMN_NAMES


def filter_by_names(columns: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the `columns` whose normalized name is in `names`, in the order of `names`."""
    keyed_columns = [(normalize_name(column), column) for column in columns]
    return [column for name in names for key, column in keyed_columns if key == name]


def match_columns(columns: Collection[str], name: str) -> list[str]:
    """Return the column that equals `name`, or else all with the same normalized name."""
    return [name] if name in columns else filter_by_names(columns, [normalize_name(name)])


def describe_columns(columns: Iterable[str]) -> str:
    return f"Its columns are: {', '.join(repr(column[:40]) for column in list(columns)[:30])}."
