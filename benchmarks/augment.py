"""Measure the CPU time of `corpus augment` at the paper's size, and compare NLTK and nlpaug.

    python benchmarks/augment.py PAIRS THESAURUS TREEBANK...

PAIRS holds duplicates. They are repeated, with a unique word in each copy so that no text
recurs, up to the paper's 134,378 duplicates among 363,847 pairs. Needs `pip install nltk nlpaug`.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

from electra_jax.corpus.files.tables import write_table
from electra_jax.corpus.paraphrase.lexicon import Lexicon
from electra_jax.corpus.paraphrase.operations import WordEditor
from electra_jax.corpus.paraphrase.pairs import Pair, read_pairs
from electra_jax.corpus.paraphrase.sentences import parse_sentences
from electra_jax.corpus.paraphrase.settings import AugmentSettings
from electra_jax.corpus.paraphrase.treebank import load_or_train_tagger, read_treebank, train_tagger

DUPLICATE_COUNT, PAIR_COUNT = 134_378, 363_847


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def benchmark_command(
    pairs: list[Pair], thesaurus: str, treebanks: list[str], directory: Path
) -> None:
    def build_pair(row: int) -> Pair:
        s1, s2, _ = pairs[row % len(pairs)]
        unique_word = f" k{row // len(pairs)} "
        return Pair(
            s1.replace(" ", unique_word, 1),
            s2.replace(" ", unique_word, 1),
            int(row < DUPLICATE_COUNT),
        )

    write_table(directory / "pairs.csv", Pair._fields, map(build_pair, range(PAIR_COUNT)))
    train_tagger(treebanks, directory / "tagger")
    command = [sys.executable, "-m", "electra_jax", "corpus", "augment", f"{directory}/pairs.csv"]
    flags = f"--out={directory}/out.csv", f"--lexicon={thesaurus}", f"--tagger={directory}/tagger"
    subprocess.run([*command, *flags], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"\nComplete command: {seconds:.1f} CPU seconds, {megabytes:,.0f} MB")


def benchmark_tagging(texts: list[str], treebanks: list[str], directory: Path) -> None:
    """Compare both taggers on `texts`, with the same NLTK-trained model."""
    import nltk

    nltk.data.path.append(str(directory))
    nltk_tagger = nltk.tag.CRFTagger(training_opt={"max_iterations": 30})
    nltk_tagger.train(
        [s for path in treebanks for s in read_treebank(path)], str(directory / "nltk")
    )
    tagger, words = load_or_train_tagger(directory / "nltk"), [text.split() for text in texts]
    taggers = {
        "electra-jax": lambda batch: list(map(tagger.tag_words, batch)),
        "NLTK": nltk_tagger.tag_sents,
    }
    for name, tag in taggers.items():
        seconds = min(measure_cpu_seconds(lambda tag=tag: tag(words)) for _ in range(3))  # type: ignore[misc]
        print(f"Tagging, {name}: {len(texts) / seconds:,.0f} sentences/s")


def benchmark_editing(texts: list[str]) -> None:
    """Compare one deletion and one swap per text, nlpaug's language-independent operations."""
    from nlpaug.augmenter.word import RandomWordAug

    def run_word_editor() -> list[str]:
        editor = WordEditor(Lexicon(), (), AugmentSettings(), Random(0))
        return [
            sentence.join_words(edit(sentence.words) or sentence.words)
            for sentence in parse_sentences(texts, Lexicon(), None).values()
            for edit in (editor.delete_words, editor.swap_words)
        ]

    def run_nlpaug() -> list[list[str]]:
        edits = RandomWordAug("delete", aug_p=0.3), RandomWordAug("swap", aug_min=2, aug_max=2)
        return [edit.augment(texts) for edit in edits]

    for name, function in {"electra-jax": run_word_editor, "nlpaug": run_nlpaug}.items():
        seconds = min(measure_cpu_seconds(function) for _ in range(2))
        print(f"Deleting and swapping, {name}: {2 * len(texts) / seconds:,.0f} edits/s")


if __name__ == "__main__":
    source, thesaurus, *treebanks = sys.argv[1:]
    pairs = read_pairs(source)
    texts = list(dict.fromkeys(text for pair in pairs for text in pair[:2]))
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_command(pairs, thesaurus, treebanks, Path(temporary_directory))
        benchmark_tagging(texts, treebanks, Path(temporary_directory))
    benchmark_editing(texts)
