import numpy as np
import pytest
from seqeval import metrics
from seqeval.metrics.sequence_labeling import get_entities

from electra_jax.corpus.files.examples import read_examples
from electra_jax.tasks.finetuning.tagging import TaggingTask, find_entities, to_object_array
from tests.tasks.finetuning.samples import TASKS


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
@pytest.mark.parametrize("seed", range(5))
def test_entity_scores_match_seqeval_on_malformed_sequences(prefixes, seed):
    rng = np.random.default_rng(seed)
    labels = "O", *(f"{prefix}-{name}" for prefix in prefixes for name in ("PER", "WORK-OF-ART"))
    expected = [rng.choice(labels, rng.integers(1, 12)).tolist() for _ in range(60)]
    predicted = [
        [tag if rng.random() < 0.7 else str(rng.choice(labels)) for tag in tags]
        for tags in expected
    ]
    for tags in expected:
        assert find_entities(tags) == [(name, i, j + 1) for name, i, j in get_entities(tags)]
    arrays = (to_object_array(map(np.array, rows)) for rows in (predicted, expected))
    assert TaggingTask(("tokens",), labels).score_predictions(*arrays) == pytest.approx(
        {
            "f1": metrics.f1_score(expected, predicted),
            "macro_f1": metrics.f1_score(expected, predicted, average="macro"),
            "accuracy": metrics.accuracy_score(expected, predicted),
        }
    )


def test_part_of_speech_tags_are_scored_by_word():
    assert TaggingTask(("tokens",), ("INTJ", "SYM", "B")).primary_score == "accuracy"
    assert TASKS["tagging"].primary_score == "f1"


def test_unknown_tag_is_reported_and_counts_as_error(tmp_path, capsys):
    (path := tmp_path / "test.csv").write_text("tokens,tags\na b,B-PER O\nc d,O B-LOC\n")
    targets = TASKS["tagging"].encode_targets(read_examples(path))
    assert "1 word(s), from line 3 on" in capsys.readouterr().err
    logits = to_object_array(np.eye(3)[ids] for ids in ([1, 0], [0, 0]))
    scores = TASKS["tagging"].compute_scores(logits, targets)
    assert (scores["accuracy"], scores["f1"]) == pytest.approx((3 / 4, 2 / 3))
