"""A part-of-speech tagger on python-crfsuite's conditional random field."""

import errno
import json
import subprocess
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import pycrfsuite

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import check_format

MAGIC_BYTES = b"lCRF"
TEMPLATE_VERSION = 1  # Of the features below. It is stored as each word's bias feature.
# Not from the paper. There is no L1 penalty, because it could prune the template feature.
TRAINER_PARAMS = {"c2": 0.05, "max_iterations": 60, "feature.possible_transitions": True}
# crfsuite does not validate offsets, so a corrupt model can segfault. A subprocess therefore reads
# the attribute names, and tags with all of them, before this process opens the model.
VALIDATION_SCRIPT = """
import json, pycrfsuite, sys
with pycrfsuite.Tagger().open(sys.argv[1]) as tagger:
    attributes = list(tagger.info().attributes)
    tagger.tag([attributes])
print(json.dumps(attributes))
"""

TaggedSentence = list[tuple[str, str]]


def extract_nltk_features(word: str) -> list[str]:
    """Return the default features of NLTK's CRFTagger for `word`."""
    features = [f"WORD_{word}", *(f"SUF_{word[-size:]}" for size in range(1, min(len(word), 4)))]
    if word[:1].isupper():
        features.append("CAPITALIZATION")
    if any(map(str.isdecimal, word)):
        features.append("HAS_NUM")
    if all(unicodedata.category(char)[0] == "P" for char in word):
        features.append("PUNCTUATION")
    return features


def extract_features(word: str, position: str) -> list[str]:
    """Return the features of `word` at the "left", "center" or "right" of a three-word window."""
    lowercase, shape = word.lower(), "".join(dict.fromkeys(map(unicodedata.category, word)))
    if position != "center":
        return [f"{position}={lowercase}", f"{position}.shape={shape}"]
    return [
        *extract_nltk_features(word),
        f"template={TEMPLATE_VERSION}",
        f"lower={lowercase}",
        f"shape={shape}",
        f"length={min(len(word), 9)}",
        f"circumfix={lowercase[:2]}|{lowercase[-2:]}",
        f"suffix={lowercase[-4:]}",
        # Prefixes strongly indicate the part of speech in Austronesian languages.
        *(f"prefix={lowercase[:size]}" for size in range(1, min(len(word), 5))),
    ]


def extract_sentence_features[T](
    words: Sequence[str], extract: Callable[[str, str], list[T]]
) -> list[list[T]]:
    return [
        extract(word, "center") + extract(left, "left") + extract(right, "right")
        for left, word, right in zip(["", *words], words, [*words[1:], ""], strict=False)
    ]


def train_crf(sentences: Iterable[TaggedSentence], model_file: Path) -> None:
    trainer = pycrfsuite.Trainer(params=TRAINER_PARAMS, verbose=False)
    for sentence in sentences:
        words, tags = zip(*sentence, strict=True)
        trainer.append(extract_sentence_features(words, extract_features), tags)
    trainer.train(str(model_file))
    if not _is_complete(model_file):  # crfsuite ignores write errors.
        raise OSError(errno.ENOSPC, f"crfsuite wrote only part of {model_file.name}")


def _is_complete(model_file: Path) -> bool:
    """Return whether `model_file` has crfsuite's header, and the size that the header states."""
    content = model_file.read_bytes() if model_file.exists() else b""
    return content[:4] == MAGIC_BYTES and int.from_bytes(content[4:8], "little") == len(content)


class PosTagger:
    """Loads a model from `train_crf` or from NLTK's CRFTagger, whose features are a subset."""

    def __init__(self, model_file: Path) -> None:
        command = [sys.executable, "-P", "-c", VALIDATION_SCRIPT, str(model_file)]
        validation = subprocess.run(command, capture_output=True, check=False)
        if validation.returncode or not _is_complete(model_file):
            raise UserError(f"{model_file} is a corrupt crfsuite model. Copy or train it again.")
        attributes = set(json.loads(validation.stdout))
        if not any(name.startswith("WORD_") for name in attributes):
            raise UserError(
                f"{model_file} was trained on features other than those of NLTK's CRFTagger. "
                "Train a tagger with `electra-jax corpus tagger`."
            )
        for name in attributes:
            if name.startswith("template="):
                check_format(int(name.removeprefix("template=")), TEMPLATE_VERSION, model_file)
        self._crf = pycrfsuite.Tagger()
        self._crf.open(str(model_file))
        self.tags: list[str] = self._crf.labels()
        # Caching the encoded features that the model knows makes tagging about twice as fast.
        self._encode_features = cache(
            lambda *key: [name.encode() for name in extract_features(*key) if name in attributes]
        )

    def tag_words(self, words: Sequence[str]) -> list[str]:
        return list(self._crf.tag(extract_sentence_features(words, self._encode_features)))
