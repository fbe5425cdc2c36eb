"""`corpus qqp`, `corpus augment`, `corpus tagger` and `corpus fetch`."""

import shlex
from typing import Annotated

from cyclopts import App, Parameter

from electra_jax.corpus.paraphrase.settings import AugmentSettings, QqpSettings

MaxCost = Annotated[
    float | None,
    Parameter(help="Maximum Google cost in US dollars. If unset, a terminal prompts first."),
]
UnusedSeed = Annotated[int, Parameter(help="Has no effect: this command is deterministic.")]


def register(app: App, corpus: App) -> None:
    for command in (qqp, augment, tagger, fetch):
        corpus.command(command)


def qqp(
    source: str = "glue/qqp",
    /,
    *,
    out: str,
    settings: Annotated[QqpSettings | None, Parameter(name="*")] = None,
    max_cost: MaxCost = None,
) -> None:
    """Translate the Quora Question Pairs.

    Parameters
    ----------
    source
        glue/qqp (through tensorflow-datasets), GLUE's QQP.zip or its directory, or a pairs file.
    out
        Output directory for train.csv, valid.csv, flagged.csv and summary.json.
    """
    from electra_jax.corpus.paraphrase.qqp import translate_qqp

    result = translate_qqp(source, out, settings, max_cost)
    flagged_action = "dropped" if settings and settings.drop_flagged else "kept"
    repeat_action = "kept" if result["recipe"] == "as-published" else "dropped"
    print(
        f"{out}: {result['train']:,} training and {result['valid']:,} validation pairs, "
        f"from {result['questions']:,} distinct questions.\n"
        f"Made identical by translation ({flagged_action}): {result['identical']:,}, "
        f"of which {result['identical_non_duplicates']:,} are labeled 0\n"
        f"Made contradictory by translation ({flagged_action}): {result['contradictory']:,}\n"
        f"With an empty side (dropped): {result['empty']:,}\n"
        f"Training pairs that repeat a validation pair ({repeat_action}): "
        f"{result['train_repeating_valid']:,}\n"
        f"Validation pairs with a question seen in training: {result['valid_sharing_a_question']:,}"
    )


def augment(
    pairs: str,
    /,
    *,
    out: str,
    lexicon: list[str],
    tagger: str | None = None,
    valid: list[str] | None = None,
    settings: Annotated[AugmentSettings | None, Parameter(name="*")] = None,
    max_cost: MaxCost = None,
) -> None:
    """Add two duplicates and one non-duplicate for each duplicate pair, by Modified EDA.

    Parameters
    ----------
    pairs
        Training pairs, labeled 1 (duplicate) or 0. Without labels, all are duplicates.
    out
        Output file for the columns s1, s2, label, source_row and operations.
    lexicon
        JSON thesauri or Wordnet tab files. `corpus fetch` downloads Indonesian ones.
    tagger
        A model from `corpus tagger` or NLTK's CRFTagger, or a CoNLL-U file to train one on.
    valid
        Validation or test files. Their pairs are neither written nor augmented.
    """
    from electra_jax.corpus.paraphrase.augment import augment_pairs
    from electra_jax.corpus.paraphrase.operations import WEIGHTS_BY_LABEL

    result = augment_pairs(pairs, out, lexicon, settings, tagger, valid or (), max_cost)
    print(
        f"{out}: {result['rows']:,} rows, {result['rows'] - result['pairs']:,} of them new, "
        f"from {result['duplicates']:,} duplicates among {result['pairs']:,} pairs.\n"
        f"Edits dropped because nothing changed: {result['dropped']:,}"
    )
    if valid:
        print(f"Pairs dropped because they are in --valid: {result['held_out']:,}")
    print("\nlabel  operation   planned generated actual  paper")
    for label, weights in WEIGHTS_BY_LABEL.items():
        total_count = sum(result["operations"][name]["made"] for name in weights) or 1
        for name, weight in weights.items():
            counts = result["operations"][name]
            print(
                f"{label:<7}{name:<9}{counts['drawn']:>10,}{counts['made']:>10,}"
                f"{counts['made'] / total_count:>7.1%}{weight / sum(weights.values()):>7.0%}"
            )


def tagger(
    *treebanks: Annotated[str, Parameter(required=True)],
    out: str,
    test: list[str] | None = None,
    seed: UnusedSeed = 0,
) -> None:
    """Train a part-of-speech tagger for `corpus augment`.

    Parameters
    ----------
    treebanks
        CoNLL-U files, or files with a word, a tab and a tag on each line.
    out
        Output file for the model.
    test
        Treebanks to measure its accuracy on.
    """
    from electra_jax.corpus.paraphrase.treebank import train_tagger

    _print_tagger_accuracy(out, train_tagger(treebanks, out, test or ()))


def fetch(*, out: str, mirror: str | None = None, seed: UnusedSeed = 0) -> None:
    """Download Indonesian lexicons and treebanks, and train a tagger on them.

    Parameters
    ----------
    out
        Output directory for the files.
    mirror
        Base URL to use instead of https://raw.githubusercontent.com.
    """
    from electra_jax.corpus.paraphrase.fetch import fetch_resources

    result = fetch_resources(out, mirror)
    print("\n".join(result["licences"]), end="\n\n")
    _print_tagger_accuracy(result["tagger"], result["accuracy"])
    flags = shlex.join(["--lexicon", *result["lexicons"], "--tagger", result["tagger"]])
    print(f"\nFor `corpus augment`: {flags}")


def _print_tagger_accuracy(path: str, accuracy: dict[str, float]) -> None:
    print(f"Tagger: {path}")
    for file, fraction in accuracy.items():
        print(f"Accuracy on {file}: {fraction:.1%}")
