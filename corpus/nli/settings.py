"""The settings of `corpus nli` and `corpus audit`."""

import re
from dataclasses import dataclass
from typing import Literal

from electra_jax.common.errors import UserError, require_at_least

FORMAT_VERSION = 1
SPLITS = ("train", "valid", "test")
ENTAILMENT, CONTRADICTION = 0, 1  # As in the NewsPH-NLI release.
LABEL_NAMES = {ENTAILMENT: "entailment", CONTRADICTION: "contradiction"}
MIN_PAIRS = 40


@dataclass(frozen=True)
class NliSettings:
    language: str
    """The articles' language code, such as tl, id or ceb. It selects the stopwords and sentence
    rules; a language that has neither also works."""
    pairs: int | None = None
    """The number of pairs in all splits. Default: all that the articles support, and with
    --as-published at most 600,000."""
    as_published: bool = False
    """Follow the paper: shuffle pairs, then split them, so that paragraphs recur across splits.
    hard/ is split by story either way."""
    topics: Literal["doc2vec", "lsa"] | None = None
    """The topic model. Default: lsa, and with --as-published doc2vec, which downloads gensim."""
    text_column: str | None = None
    """The text column, if its name is not detected."""
    seed: int = 0
    """The random seed. The same articles and seed give identical files."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "seed")
        require_at_least(MIN_PAIRS, self, "pairs")
        if self.pairs and self.pairs % 2:
            raise UserError(f"--pairs must be even to balance the two labels, not {self.pairs}.")
        if self.topics not in ("doc2vec", "lsa", None):
            raise UserError(f"--topics must be doc2vec or lsa, not {self.topics!r}.")
        if not re.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)*", self.language):
            raise UserError(
                f"--language takes a code such as tl, id or ceb, not {self.language!r}."
            )

    @property
    def base_language(self) -> str:
        """The language code that the libraries use: "pt" for "pt-BR" or "por"."""
        from langcodes import Language

        code = re.split("[-_]", self.language.lower())[0]
        code = Language.get(code).language or code
        return "tl" if code == "fil" else code


@dataclass(frozen=True)
class AuditSettings:
    text_columns: tuple[str, ...] = ()
    """The text column, or two as A,B, if their names are not detected."""
    label_columns: tuple[str, ...] = ()
    """The label column, if it is not `label`."""
    sample: int = 20_000
    """The maximum number of training rows, and of test rows, for the baselines.
    Leakage and conflicting labels are counted on all rows."""
    seed: int = 0
    """The random seed of the samples and baselines."""

    def __post_init__(self) -> None:
        require_at_least(0, self, "seed")
        require_at_least(100, self, "sample")
