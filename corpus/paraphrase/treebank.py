"""Read treebanks, and train and evaluate the tagger on them."""

import re
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from operator import eq
from pathlib import Path

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import lock_output_file
from electra_jax.common.storage import PathLike, download_if_remote, write_file_atomically
from electra_jax.corpus.files.lines import read_lines
from electra_jax.corpus.paraphrase.tagger import MAGIC_BYTES, PosTagger, TaggedSentence, train_crf

CONLLU_ID = re.compile(r"(\d+)(?:-(\d+)|(\.\d+))?")
CONLLU_COLUMN_COUNT = 10


def train_tagger(
    treebanks: Sequence[PathLike], out: PathLike, test: Sequence[PathLike] = ()
) -> dict[str, float]:
    """Train a part-of-speech tagger.

    Args:
        treebanks: CoNLL-U files, or files with a word, a tab and a tag on each line.
        out: Output file for the model.
        test: Treebanks to evaluate on. Sentences that are also in `treebanks` are skipped.

    Returns:
        The accuracy on each `test` file, keyed by path.

    Raises:
        UserError: A treebank is invalid, or `out` holds another run.
    """
    test_sets = _read_test_sentences(test, treebanks) if test else {}
    with lock_output_file(out, "corpus tagger", {}, {"TREEBANKS": treebanks}) as file:
        if not file.exists():
            with write_file_atomically(file) as temporary_path:
                _train_on_treebanks(treebanks, temporary_path)
    tagger = PosTagger(download_if_remote(out))
    return {path: compute_accuracy(tagger, sentences) for path, sentences in test_sets.items()}


def _read_test_sentences(
    test: Sequence[PathLike], treebanks: Sequence[PathLike]
) -> dict[str, list[TaggedSentence]]:
    """Return the sentences of each `test` file that are in none of `treebanks`."""
    seen = {_join_words(sentence) for path in treebanks for sentence in read_treebank(path)}
    unseen = {}
    for path in map(str, test):
        sentences = read_treebank(path)
        unseen[path] = [sentence for sentence in sentences if _join_words(sentence) not in seen]
        if not unseen[path]:
            raise UserError(
                f"Every sentence of --test {path} is in the training treebanks. "
                "Pass a file with other sentences."
            )
        if repeated_count := len(sentences) - len(unseen[path]):
            log_info(f"{path}: {repeated_count:,} sentence(s) are in training, and are not scored.")
    return unseen


def _join_words(sentence: TaggedSentence) -> str:
    return " ".join(word for word, _ in sentence).casefold()


def load_or_train_tagger(path: PathLike) -> PosTagger:
    """Load the model at `path`, or train a temporary one if `path` is a treebank."""
    file = download_if_remote(path)
    if file.is_file():
        with file.open("rb") as stream:
            if stream.read(len(MAGIC_BYTES)) == MAGIC_BYTES:
                return PosTagger(file)
    with tempfile.TemporaryDirectory() as directory:
        _train_on_treebanks([path], Path(directory, "tagger"))
        return PosTagger(Path(directory, "tagger"))


def compute_accuracy(tagger: PosTagger, sentences: Sequence[TaggedSentence]) -> float:
    correct_count = 0
    for sentence in sentences:
        words, tags = zip(*sentence, strict=True)
        correct_count += sum(map(eq, tagger.tag_words(words), tags))
    return correct_count / sum(map(len, sentences))


def read_treebank(path: PathLike) -> list[TaggedSentence]:
    """Read CoNLL-U, or one word and tag per line. A blank line ends a sentence."""
    blocks: list[list[list[str]]] = [[]]
    for line_number, line in enumerate(read_lines(download_if_remote(path)), 1):
        cells = list(map(_clean_cell, line.rstrip().split("\t")))
        if (len(cells) == CONLLU_COLUMN_COUNT and CONLLU_ID.fullmatch(cells[0])) or len(cells) == 2:
            blocks[-1].append(cells)
        elif not line.strip():
            blocks.append([])
        elif not line.startswith("#"):
            raise UserError(
                f"{path}, line {line_number}, is neither CoNLL-U (ten columns) nor a word and "
                "its tag. Separate the columns with tabs."
            )
    sentences = [words for block in blocks if (words := list(_extract_words(block)))]
    if len({tag for sentence in sentences for _, tag in sentence}) < 2:
        raise UserError(f"{path} has no parts of speech. CoNLL-U stores them in its fourth column.")
    return sentences


def _clean_cell(cell: str) -> str:
    """Return `cell` in NFC, without a spreadsheet's quoting. A bare quotation mark is a word."""
    cell = unicodedata.normalize("NFC", cell.strip())
    is_quoted = len(cell) > 2 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _extract_words(rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    """Yield surface words. A multiword token such as "bukunya" gets its longest part's tag."""
    multiword_end = 0
    for index, cells in enumerate(rows):
        if len(cells) == 2:
            yield from ((word, cells[1].upper()) for word in cells[0].split())
            continue
        first, last, empty_node = CONLLU_ID.fullmatch(cells[0]).groups()  # type: ignore[union-attr]
        if last:
            multiword_end = int(last)
            parts = rows[index + 1 : index + 2 + int(last) - int(first)]
            yield cells[1], max(parts, key=lambda part: len(part[1]), default=cells)[3]
        elif not empty_node and int(first) > multiword_end:
            yield cells[1], cells[3]


def _train_on_treebanks(treebanks: Sequence[PathLike], file: Path) -> None:
    sentences = [sentence for path in treebanks for sentence in read_treebank(path)]
    if not sentences:
        raise UserError("Pass at least one treebank to train on.")
    log_info(f"Training a tagger on {sum(map(len, sentences)):,} words.")
    train_crf(sentences, file)
