"""Assignment of rows to the training, validation and test splits."""

import random
import unicodedata

import pytest

from electra_jax import FinetuneSettings, UserError
from electra_jax.corpus.files.tables import write_table
from electra_jax.corpus.text_keys import normalize_text
from electra_jax.tasks.finetuning.splits import load_splits

DEFAULT, AS_PUBLISHED = FinetuneSettings(), FinetuneSettings(as_published=True)
EQUIVALENT_SPELLINGS = (
    str,
    str.upper,
    lambda text: text.replace(" ", "  "),
    lambda text: text.replace("'", "’").rstrip("."),
    lambda text: f'"{text.replace(".", " !")}"',
    lambda text: unicodedata.normalize("NFD", text) + "\u200b",
)


def make_rows(indices):
    return [[f"Niño's premise {i}.", f"Its hypothesis {i}.", i % 2] for i in indices]


@pytest.fixture
def write_csv(tmp_path):
    def write_rows(name, rows, columns=("s1", "s2", "label")):
        write_table(tmp_path / f"{name}.csv", columns, rows)
        return tmp_path / f"{name}.csv"

    return write_rows


@pytest.mark.parametrize("seed", range(10))
def test_exactly_the_copies_of_evaluation_rows_are_removed(write_csv, seed):
    rng = random.Random(seed)

    def copy_rows(rows):
        return [
            [
                rng.choice(EQUIVALENT_SPELLINGS)(a),
                rng.choice(EQUIVALENT_SPELLINGS)(b),
                rng.randrange(2),
            ]
            for a, b, _ in rows
        ]

    train, valid, test = (make_rows(range(start, start + 40)) for start in (0, 100, 200))
    train_copies = copy_rows(rng.choices(valid + test, k=rng.randint(1, 20)))
    valid_copies = copy_rows(rng.choices(test, k=rng.randint(1, 5)))
    files = (
        write_csv("train", train_copies + train),
        write_csv("valid", valid + valid_copies),
        write_csv("test", test),
    )
    counts = {"train": len(train_copies), "valid": len(valid_copies)}

    data = load_splits(*files, DEFAULT)
    for name, rows in {"train": train, "valid": valid, "test": test}.items():
        assert data.splits[name].texts == [(a, b) for a, b, _ in rows]
    assert data.evaluation_copies == counts | {"removed": True}

    data = load_splits(*files, AS_PUBLISHED)
    assert len(data.splits["train"]) == 40 + counts["train"]
    assert len(data.splits["valid"]) == 40 + counts["valid"]
    assert data.evaluation_copies == counts | {"removed": False}


def test_different_texts_have_different_keys():
    texts = "1.5 kg", "15 kg", "má", "ma", "ok 👍", "ok 👎", ":)", ":(", "कि", "की"
    assert len(set(map(normalize_text, texts))) == len(texts)


def test_swapped_pair_is_a_copy_only_under_the_same_label(write_csv):
    test = make_rows([100, 101])
    swapped = [[b, a, 0] for a, b, _ in test]
    data = load_splits(
        write_csv("train", swapped + make_rows(range(4))), None, write_csv("test", test), DEFAULT
    )
    assert data.train_rows.tolist() == [1, 2, 3, 4, 5]


def test_training_file_made_of_test_rows_is_refused(write_csv):
    path = write_csv("train", make_rows(range(60)))
    with pytest.raises(UserError, match="no row left once its 60 copies"):
        load_splits(path, None, path, DEFAULT)
    with pytest.raises(UserError, match="only one class left"):
        load_splits(path, None, write_csv("test", make_rows([*range(0, 60, 2), 101])), DEFAULT)


@pytest.mark.parametrize("valid_indices", [range(100, 110), range(200, 210, 2)])
def test_unusable_validation_file_is_replaced_by_held_out_rows(write_csv, valid_indices):
    train, test = (
        write_csv("train", make_rows(range(40))),
        write_csv("test", make_rows(range(100, 110))),
    )
    splits = load_splits(train, write_csv("valid", make_rows(valid_indices)), test, DEFAULT).splits
    assert (len(splits["train"]), len(splits["valid"])) == (36, 4)
    assert {*splits["train"].texts, *splits["valid"].texts} == {
        (a, b) for a, b, _ in make_rows(range(40))
    }


def test_augmented_positives_produce_no_validation_split(write_csv, capsys):
    originals = [[a, b, 1, i, ""] for i, (a, b, _) in enumerate(make_rows(range(40)))]
    negatives = [[a, f"Not {b}", 0, i, "antonym"] for a, b, _, i, _ in originals]
    path = write_csv(
        "train", originals + negatives, ["s1", "s2", "label", "source_row", "operations"]
    )
    splits = load_splits(path, None, None, DEFAULT).splits
    assert list(splits) == ["train"] and len(splits["train"]) == 80
    assert "no validation score" in capsys.readouterr().err


@pytest.mark.parametrize("has_valid_file", [False, True])
def test_copies_and_augmentations_of_validation_pairs_are_not_trained_on(write_csv, has_valid_file):
    rows = []
    for source_row in range(300):
        pair_id = source_row % 200
        pair = [f"question {pair_id}", f"other {pair_id}"][:: 1 if source_row < 200 else -1]
        rows.append([*pair, source_row % 2, source_row, ""])
        rows.append([pair[0], f"edit {pair_id}", 0, source_row, "RD"])
    train = write_csv("train", rows, ["s1", "s2", "label", "source_row", "operations"])
    valid = write_csv("valid", [["Other 7", "question 7", 1], ["question 8?", "other 8", 0]])
    splits = load_splits(train, valid if has_valid_file else None, None, DEFAULT).splits
    pair_ids = {
        name: {pair[0].split()[1].strip("?") for pair in split.texts}
        for name, split in splits.items()
    }
    assert len(pair_ids["valid"]) == (2 if has_valid_file else 20) == 200 - len(pair_ids["train"])
    assert not pair_ids["valid"] & pair_ids["train"]
    assert not any("edit" in pair[1] for pair in splits["valid"].texts)
