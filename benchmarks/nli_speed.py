"""Time, peak memory and topic purity of `corpus nli --as-published`, compared with nli_peer.py.

python benchmarks/nli_speed.py ARTICLES.jsonl LANGUAGE PAIRS OUT [METHOD...]

The articles need a "category". The peer's first run also builds its environment.
"""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

METHODS = ("command", "command-lsa", "standard-only", "peer-defaults", "peer-tuned")
NEIGHBOR_COUNT, MAX_QUERIES = 10, 5000


def build_standard_only(source: str, language: str, pairs: str, output_directory: str) -> None:
    """Build only what the peer builds: no hard/, audits or reports."""
    from electra_jax.common.storage import parse_path
    from electra_jax.corpus.files.articles import read_articles
    from electra_jax.corpus.nli import pairing, writers
    from electra_jax.corpus.nli.stories import find_stories
    from electra_jax.corpus.nli.topics import fit_topics

    rng = np.random.default_rng(0)
    stories = find_stories(read_articles([source]), language)
    story_splits = pairing.split_stories(stories, rng)
    premises = pairing.sample_premises(stories, story_splits, int(pairs) // 2, rng)
    topics = fit_topics(stories.collect_story_words(), language, "doc2vec", rng)
    variant = pairing.PairBuilder(stories, topics, rng).build_published(premises)
    writers.write_variant(parse_path(output_directory), variant, stories, topics)
    writers.write_metadata(parse_path(output_directory), stories, story_splits, topics)


def build_arguments(
    method: str, source: str, language: str, pairs: str, output_directory: str
) -> list[str]:
    if method == "standard-only":
        return [__file__, "--standard-only", source, language, pairs, output_directory]
    if method.startswith("peer-"):
        peer = str(Path(__file__).with_name("nli_peer.py"))
        peer_arguments = [source, output_directory, language, pairs, method.removeprefix("peer-")]
        return ["-m", "uv", "run", "--script", peer, *peer_arguments]
    topics = "lsa" if method == "command-lsa" else "doc2vec"
    flags = ["--language", language, "--pairs", pairs, "--topics", topics, "--as-published"]
    return ["-m", "electra_jax", "corpus", "nli", source, "--out", output_directory, *flags]


def compute_purity(source: str, output_directory: Path) -> float:
    """Return the fraction of a story's nearest neighbors that have its category."""
    with Path(source).open(encoding="utf-8") as lines:
        # Both names mean entertainment in IndoSum.
        topics = [json.loads(line)["category"].replace("showbiz", "hiburan") for line in lines]
    if (output_directory / "articles.csv").exists():
        with (output_directory / "articles.csv").open(encoding="utf-8") as lines:
            stories = [row["story"] for row in csv.DictReader(lines)]
        story_topics = {int(s): topic for s, topic in zip(stories, topics, strict=True) if s}
        topics = [story_topics[story] for story in range(len(story_topics))]
    labels = np.unique(topics, return_inverse=True)[1]
    vectors = np.load(output_directory / "story_vectors.npy")
    matches = []
    for story in range(0, len(vectors), len(vectors) // MAX_QUERIES + 1):
        cosines = vectors @ vectors[story]
        cosines[story] = -2
        matches.append(
            labels[np.argpartition(-cosines, NEIGHBOR_COUNT)[:NEIGHBOR_COUNT]] == labels[story]
        )
    return float(np.mean(matches))


def main(source: str, language: str, pairs: str, output_directory: str, *methods: str) -> None:
    for method in methods or METHODS:
        directory = Path(output_directory, method)
        arguments = build_arguments(method, source, language, pairs, str(directory))
        command = [sys.executable, *arguments]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{method} failed.")
        print(
            f"{method:14} {seconds:6.1f} s wall {usage.ru_utime + usage.ru_stime:6.1f} s CPU "
            f"{usage.ru_maxrss * 1024 / 1e9:5.2f} GB  "
            f"purity {compute_purity(source, directory):.3f}",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1] == "--standard-only":
        build_standard_only(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
