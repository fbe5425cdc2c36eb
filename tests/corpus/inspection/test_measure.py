import json
import random

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from electra_jax.corpus.files.articles import Article, read_articles, write_articles
from electra_jax.corpus.inspection import measure
from electra_jax.corpus.inspection.settings import InspectSettings

# Model-written, in the style of bot-generated Wikipedia articles about species.
ARTICLE_TEMPLATE = (
    "Ang {genus} {species} ay isang uri ng {kind}. Una itong inilarawan ni {author} noong {year}. "
    "Kabilang ang {genus} {species} sa saring {genus} at sa pamilyang {family}."
)


def make_word(rng):
    return "".join(rng.choices(["ba", "ka", "di", "go", "mu", "ne", "si", "tan", "lo"], k=4))


def make_prose(rng):
    return " ".join(make_word(rng) for _ in range(40))


def make_templated_text(rng):
    names = {field: make_word(rng).title() for field in ("genus", "species", "author", "family")}
    return ARTICLE_TEMPLATE.format(
        kind=rng.choice(["insekto", "isda"]), year=rng.randrange(2000), **names
    )


@pytest.fixture
def inspect_texts(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "isa": 1}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(2)
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    def inspect_texts(texts, **settings):
        articles = (Article("", "", tuple(text.split("\n"))) for text in texts)
        write_articles(tmp_path / "a.jsonl", articles)
        return measure.inspect_text(
            [tmp_path / "a.jsonl"], InspectSettings(str(tmp_path), **settings)
        )

    return inspect_texts


def test_statistics_match_manual_counts(inspect_texts):
    actual = inspect_texts(["isa isa.\nisa", "isa isa.\nisa", "isa dalawa", "isa"])
    assert (actual.documents, actual.paragraphs, actual.words, actual.characters) == (4, 6, 9, 35)
    assert (actual.duplicate_share, actual.duplicate_paragraph_share) == (1 / 4, 3 / 6)
    assert (actual.subwords_per_word, actual.unknown_subword_share) == (11 / 9, 3 / 11)


@pytest.mark.parametrize(("sample", "tolerance"), [(20_000, 0.003), (600, 0.05)])
def test_injected_duplicates_are_detected_across_batches(
    inspect_texts, monkeypatch, sample, tolerance
):
    monkeypatch.setattr("electra_jax.corpus.files.articles.MAX_ARTICLES_PER_BATCH", 300)
    rng = random.Random(0)
    texts = [make_prose(rng) for _ in range(1400)]
    texts += texts[:200] + texts[:1] * 100 + [f"{text} dagdag" for text in texts[200:500]]
    rng.shuffle(texts)
    actual = inspect_texts(texts, sample=sample)
    assert actual.sampled_documents == min(sample, 2000)
    assert actual.duplicate_share == pytest.approx(0.15, abs=tolerance)
    assert actual.near_duplicate_share == pytest.approx(0.30, abs=tolerance)
    assert actual.template_share == 0


@pytest.mark.slow
def test_templates_are_detected_among_real_news(inspect_texts, shared_data):
    rng = random.Random(0)
    news = [
        "\n".join(a.paragraphs)
        for a in read_articles([shared_data / "alt-filipino/data_fil.txt.gz"])
    ]
    actual = inspect_texts(news[:600] + [make_templated_text(rng) for _ in range(400)])
    assert actual.template_share == pytest.approx(0.4, abs=0.01)
    assert actual.near_duplicate_share < 0.02
    assert "una itong inilarawan ni … noong …" in actual.template_example


def test_inspect_command_prints_text_and_json(cli, tmp_path):
    rng = random.Random(0)
    (tmp_path / "a.txt").write_text("\n\n".join(make_templated_text(rng) for _ in range(50)))
    code, stdout, _ = cli("corpus", "inspect", tmp_path / "a.txt")
    assert code == 0 and "50 documents" in stdout and "follow templates" in stdout
    actual = json.loads(cli("corpus", "inspect", tmp_path / "a.txt", "--json")[1])
    assert actual["template_share"] == 1 and 1 < actual["subwords_per_word"] < 4


def test_inspect_accepts_single_word_and_rejects_invalid_arguments(cli, tmp_path):
    (tmp_path / "a.txt").write_text("isa")
    assert cli("corpus", "inspect", tmp_path / "a.txt")[0] == 0
    code, _, message = cli("corpus", "inspect", tmp_path / "a.txt", "--tokenizer", tmp_path)
    assert code == 2 and "no readable tokenizer.json" in message
    assert cli("corpus", "inspect")[0] == 2
