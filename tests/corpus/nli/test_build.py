import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from benchmarks.nli_probe import read_rows, run_probes
from electra_jax.common.errors import UserError
from electra_jax.corpus.files.articles import Article, read_articles
from electra_jax.corpus.nli.build import build_nli
from electra_jax.corpus.nli.held_out import exclude_held_out
from electra_jax.corpus.nli.output_files import OUTPUT_NAMES, read_summary
from electra_jax.corpus.nli.settings import SPLITS, NliSettings
from tests.corpus.nli.news import (
    build_articles,
    collect_bigrams,
    compute_jaccard,
    make_news,
    read_csv,
    read_pair_texts,
    write_news,
)

pytestmark = pytest.mark.slow

VARIANTS = ("", "hard")


def read_split_texts(directory, *splits):
    return read_pair_texts(
        *(directory / variant / f"{s}.csv" for variant in VARIANTS for s in splits)
    )


def read_pretraining_texts(directory):
    return {
        text for a in read_articles([directory / "train_articles.jsonl"]) for text in a.paragraphs
    }


def read_files(directory):
    return {f.relative_to(directory): f.read_bytes() for f in directory.rglob("*") if f.is_file()}


def test_output_directory_contains_declared_files(benchmark):
    assert {entry.name for entry in benchmark.iterdir()} == {*OUTPUT_NAMES, "settings.json"}
    summary = read_summary(benchmark)
    assert summary["paragraphs_kept"] + sum(summary["dropped"].values()) == summary["paragraphs"]
    assert Counter(r["reason"] for r in read_csv(benchmark / "dropped.csv")) == summary["dropped"]
    assert "not logical entailment" in (benchmark / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("variant", VARIANTS)
def test_pairs_match_their_labels_and_provenance(benchmark, lee_stories, variant):
    provenance_rows = iter(read_csv(benchmark / variant / "provenance.csv"))
    stories = [re.sub("</?i>", "", story) for story in lee_stories]
    vectors = np.load(benchmark / "story_vectors.npy")
    for split in SPLITS:
        rows = read_csv(benchmark / variant / f"{split}.csv")
        assert Counter(row["label"] for row in rows) == dict.fromkeys("01", len(rows) / 2)
        assert len({(row["s1"], row["s2"]) for row in rows}) == len(rows)
        for row, provenance in zip(rows, provenance_rows, strict=False):
            assert (provenance["split"], provenance["label"]) == (split, row["label"])
            first, second = (
                " ".join(stories[int(provenance[f"{side}_source"].split(":")[1]) - 1].split())
                for side in ("s1", "s2")
            )
            assert row["s1"] in first and row["s2"] in second
            if row["label"] == "0":
                assert row["s1"] + row["s2"] in first.replace(row["s1"] + " ", row["s1"])
                continue
            assert provenance["s1_story"] != provenance["s2_story"]
            if variant != "hard":
                assert provenance["s1_cluster"] != provenance["s2_cluster"]
                story_ids = int(provenance["s1_story"]), int(provenance["s2_story"])
                assert vectors[story_ids[0]] @ vectors[story_ids[1]] < 0.65


def test_splits_share_no_paragraph_or_near_duplicate(benchmark):
    texts = {split: read_split_texts(benchmark, split) for split in SPLITS}
    assert texts["train"] <= read_pretraining_texts(benchmark)
    texts["train"] = read_pretraining_texts(benchmark)
    shingles = [[collect_bigrams(text) for text in split] for split in texts.values()]
    for left, right in combinations(shingles, 2):
        assert (
            max(compute_jaccard(a, b) for a, b in product(left, right) if not a.isdisjoint(b)) < 0.6
        )


def test_hard_variant_keeps_half_and_balances_paragraphs(benchmark):
    for split in SPLITS:
        hard, standard = (
            read_rows(benchmark / variant / f"{split}.csv") for variant in ("hard", "")
        )
        assert len(hard) >= len(standard) / 2
        assert {row for row in hard if row[2] == 0} <= set(standard)
        for side in (0, 1):
            texts_by_label = [
                sorted(row[side] for row in hard if row[2] == label) for label in (0, 1)
            ]
            assert texts_by_label[0] == texts_by_label[1]


def test_independent_probe_beats_chance_only_on_standard_variant(benchmark):
    def compute_best_accuracy(directory):
        held_out = read_rows(directory / "valid.csv") + read_rows(directory / "test.csv")
        with threadpool_limits(1):  # OpenMP threads busy-wait when the cores are shared.
            return max(run_probes(read_rows(directory / "train.csv"), held_out).values())

    assert compute_best_accuracy(benchmark) > 0.7
    assert compute_best_accuracy(benchmark / "hard") <= 0.55


def test_topic_vectors_are_distinct_on_small_corpus(benchmark):
    topics = read_summary(benchmark)["topics"]
    assert topics["random_pair_cosine"]["similar_share"] < 0.15
    assert any({"palestinian", "israeli"} <= set(c["words"]) for c in topics["clusters"])


def test_output_is_identical_in_another_process(benchmark, lee_file, tmp_path):
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "3")
    command = "corpus", "nli", lee_file, "--out", tmp_path, "--language", "en"
    environment = os.environ | threads | {"PYTHONHASHSEED": "123"}
    subprocess.run([sys.executable, "-m", "electra_jax", *command], env=environment, check=True)
    assert read_files(tmp_path) == read_files(benchmark)


def test_rerun_returns_summary_and_rejects_changed_settings(benchmark, lee_file):
    modification_time = (benchmark / "train.csv").stat().st_mtime_ns
    assert build_nli([lee_file], benchmark, NliSettings("en")) == read_summary(benchmark)
    assert (benchmark / "train.csv").stat().st_mtime_ns == modification_time
    with pytest.raises(UserError, match="--seed was 0"):
        build_nli([lee_file], benchmark, NliSettings("en", seed=1))


def test_as_published_reports_leak_and_excludes_it_from_pretraining_text(tmp_path):
    news = write_news(tmp_path / "news.jsonl", make_news(100))
    out = tmp_path / "out"
    summary = build_nli([news], out, NliSettings("xx", as_published=True, topics="lsa"))
    assert summary["pairs"]["standard"] == {"train": 560, "valid": 120, "test": 120}
    assert "leak" in summary["verdicts"]["standard"]["problems"]
    assert "leak" not in summary["verdicts"]["hard"]["problems"]
    assert json.loads((out / "audit.json").read_bytes())["recipe"] == "as published"
    assert read_pretraining_texts(out).isdisjoint(read_split_texts(out, "valid", "test"))
    assert summary["pretraining_text"]["paragraphs_withheld"] > 0


@pytest.mark.parametrize(
    ("code_point", "stop"), [(0x4E00, "。"), (0x0E01, "")], ids=["Han", "Thai"]
)
def test_build_supports_scripts_without_spaces_or_case(tmp_path, code_point, stop):
    letters = [chr(code_point + index) for index in range(45 if not stop else 600)]
    words = letters if stop else ["".join(random.Random(n).sample(letters, 4)) for n in range(600)]
    news = make_news(64, words=words, space="" if stop else " ", stop=stop)
    file = write_news(tmp_path / "news.jsonl", [["".join(a)] for a in news] if stop else news)
    summary = build_nli([file], tmp_path / "out", NliSettings("zh" if stop else "th", pairs=400))
    assert summary["pairs"]["standard"] == {"train": 280, "valid": 60, "test": 60}
    assert read_split_texts(tmp_path / "out", *SPLITS) <= {text for a in news for text in a}


@pytest.mark.parametrize(
    ("news", "flags", "message"),
    [
        (make_news(10), [], "10 distinct stories"),
        (make_news(1) * 50, [], "1 distinct stories"),
        ([["Hi"]] * 50, [], "50 too short"),
        (make_news(40), ["--pairs", 1000], "support 320 pairs, not 1,000"),
        (make_news(40), ["--pairs", 101], "even"),
    ],
)
def test_invalid_corpus_or_pair_count_is_rejected(cli, tmp_path, news, flags, message):
    file = write_news(tmp_path / "news.jsonl", news)
    code, _, error = cli("corpus", "nli", file, "--out", tmp_path / "o", "--language", "tl", *flags)
    assert code == 2 and message in error
    assert not list(tmp_path.glob("o/*"))


def test_held_out_stories_are_removed_from_extra_text(benchmark, lee_stories):
    splits = [row["split"] for row in read_csv(benchmark / "articles.csv")]
    articles = build_articles([[story.replace(" the ", " a ", 3)] for story in lee_stories])
    remaining_indices = {int(article.source) for article in exclude_held_out(articles, benchmark)}
    assert {splits[index] for index in remaining_indices} == {"train"}
    assert len(remaining_indices) > 0.97 * splits.count("train")


def test_only_quoted_held_out_paragraph_is_removed(benchmark):
    paragraphs = tuple(make_news(1, paragraph_count=20)[0])
    held_out_text = max(read_split_texts(benchmark, "test"), key=len)
    article = Article("a", "Title", (*paragraphs, f"{held_out_text.upper()[:-1]} indeed."))
    assert list(exclude_held_out(iter([article]), benchmark)) == [Article("a", "Title", paragraphs)]


def test_build_handles_real_news_without_paragraph_breaks(shared_data, tmp_path):
    source = shared_data / "fake-news-filipino" / "full.csv.gz"
    summary = build_nli([source], tmp_path, NliSettings("tl", pairs=12_000, topics="lsa"))
    assert summary["reprints"] >= 201
    assert summary["verdicts"]["hard"]["good"] and summary["hard_share"] >= 0.5
    assert not any("Source:" in text for text in read_split_texts(tmp_path, *SPLITS))
