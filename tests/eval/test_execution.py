import shutil
from pathlib import Path

import pytest

from electra_jax.common.errors import UserError
from electra_jax.common.storage import read_json, write_json
from electra_jax.corpus.files.tables import read_table
from electra_jax.tasks.finetuning.unused_flags import find_unused_flags
from tests.bucket_emulator import bucket, emulator  # noqa: F401
from tests.eval.conftest import read_csv_rows

pytestmark = pytest.mark.usefixtures("fake_finetune", "skip_documents")


@pytest.mark.parametrize("valid_is_test", [False, True])
def test_trials_share_one_held_out_validation_set(
    cli, fake_finetune, encoder, data, tmp_path, valid_is_test
):
    copy = shutil.copy(data / "test.csv", tmp_path / "dev.csv")
    arguments = "--train", data / "train.csv", "--test", data / "test.csv", "--percents", "100,10"
    cli(
        "degrade",
        encoder,
        *arguments,
        *["--valid", copy] * valid_is_test,
        "--out",
        tmp_path / "out",
    )
    (valid,) = {call["valid"] for call in fake_finetune.calls}
    held_out = set(read_table(valid).get_column("s1"))
    assert len(fake_finetune.calls) == 6 and held_out < set(
        read_table(data / "train.csv").get_column("s1")
    )
    assert all(
        held_out.isdisjoint(read_table(call["train"]).get_column("s1"))
        for call in fake_finetune.calls
    )


def test_subsets_depend_on_subset_seed_only(cli, fake_finetune, encoder, split_flags, tmp_path):
    def sample_subset(name, *flags):
        arguments = *split_flags, "--percents", 10, "--seeds", 1, "--out", tmp_path / name
        cli("degrade", encoder, *arguments, *flags)
        return read_table(fake_finetune.calls[-1]["train"]).get_column("s1")

    assert (
        sample_subset("a")
        == sample_subset("b", "--seed", 5)
        != sample_subset("c", "--subset-seed", 5)
    )


@pytest.mark.parametrize(
    "error", [UserError("Simulated failure."), MemoryError("Simulated failure.")]
)
def test_failed_trial_does_not_stop_others_and_is_retried(
    cli, fake_finetune, recipe, tmp_path, error
):
    def get_accuracy(settings, *_):
        if settings.seed == 1:
            raise error
        return 0.8

    fake_finetune.get_accuracy, command = (
        get_accuracy,
        ("sweep", recipe(""), "--out", tmp_path / "out"),
    )
    code, stdout, stderr = cli(*command)
    assert code == 2 and "1 of 3 runs are missing" in stdout and "Simulated failure." in stderr
    assert [row["seed"] for row in read_csv_rows(tmp_path / "out" / "results.csv")] == ["0", "2"]
    fake_finetune.get_accuracy = lambda *_: 0.8
    assert cli(*command)[0] == 0
    assert [call["settings"].seed for call in fake_finetune.calls] == [0, 1, 2, 1]


@pytest.mark.slow
def test_shared_and_merged_shards_give_equal_tables(
    cli, fake_finetune, encoder, split_flags, tmp_path
):
    def run_study(out, *flags):
        before, models = len(fake_finetune.calls), (encoder, f"random:{encoder}")
        arguments = *split_flags, "--percents", "100,30,10", "--out", tmp_path / out
        assert cli("degrade", *models, *arguments, *flags)[0] == 0
        tables = {file.name: file.read_text() for file in (tmp_path / out).glob("*.csv")}
        return len(fake_finetune.calls) - before, tables

    runs, expected = run_study("complete")
    assert runs == 18 and run_study("complete") == (0, expected)
    assert run_study("shared", "--shard", "2/2")[0] == 9
    assert run_study("shared", "--shard", "1/2") == (9, expected)
    assert [run_study(f"part{i}", "--shard", f"{i}/2")[0] for i in (1, 2)] == [9, 9]
    assert run_study("merged", "--reuse", tmp_path / "part1", tmp_path / "part2") == (0, expected)
    assert run_study("more", "--seeds", 4, "--reuse", tmp_path / "complete")[0] == 6
    assert run_study("other", "--epochs", 4, "--reuse", tmp_path / "complete")[0] == 18


@pytest.mark.slow
def test_shards_share_bucket(cli, fake_finetune, recipe, bucket):  # noqa: F811
    for shard in "1/2", "2/2":
        assert (
            cli("sweep", recipe("percents = [50]"), "--out", f"{bucket}/s", "--shard", shard)[0]
            == 0
        )
    assert read_table(f"{bucket}/s/results.csv").get_column("seed") == ["0", "1", "2"]
    assert len(fake_finetune.calls) == 3


def test_changed_settings_and_existing_files_are_rejected(cli, encoder, split_flags, tmp_path):
    command = "degrade", encoder, *split_flags, "--percents", 100, "--out"
    cli(*command, tmp_path / "a")
    code, _, stderr = cli(*command, tmp_path / "a", "--seeds", 2)
    assert code == 2 and "--seeds was 3 and is now 2" in stderr
    (tmp_path / "results.csv").write_text("custom")
    assert cli(*command, tmp_path)[0] == 2 and (tmp_path / "results.csv").read_text() == "custom"


@pytest.fixture
def leaking_train(data, tmp_path):
    """The training file, with upper-case copies of 20 test rows."""
    copies = (data / "test.csv").read_text().upper().splitlines(keepends=True)[1:21]
    (tmp_path / "leak.csv").write_text((data / "train.csv").read_text() + "".join(copies))
    return tmp_path / "leak.csv"


@pytest.mark.parametrize(
    ("flags", "row_count", "outcome"),
    [((), 360, "They were removed"), (("--as-published",), 378, "They were kept")],
)
def test_subsets_exclude_copies_of_test_rows_unless_as_published(
    cli,
    fake_finetune,
    encoder,
    data,
    leaking_train,
    tmp_path,
    monkeypatch,
    flags,
    row_count,
    outcome,
):
    blocks = []
    monkeypatch.setattr("electra_jax.eval.report.write_documents", lambda *a: blocks.extend(a[2]))
    split_flags = "--train", leaking_train, "--test", data / "test.csv", "--out", tmp_path / "out"
    assert cli("degrade", encoder, *split_flags, "--percents", 50, "--seeds", 1, *flags)[0] == 0
    texts = [read_table(call["train"]).get_column("s1") for call in fake_finetune.calls]
    assert list(map(len, texts)) == [row_count, row_count // 2]
    assert {any(map(str.isupper, subset)) for subset in texts} == {bool(flags)}
    assert f"20 training and 0 validation row(s) repeat an evaluation row. {outcome}" in str(blocks)


def test_reuse_skips_trials_that_trained_on_copies_of_test_rows(
    cli, fake_finetune, encoder, data, leaking_train, tmp_path
):
    split_flags = "--train", leaking_train, "--test", data / "test.csv"
    command = "degrade", encoder, *split_flags, "--percents", 100, "--seeds", 1, "--out"
    cli(*command, tmp_path / "a")
    cli(*command, tmp_path / "b", "--reuse", tmp_path / "a")
    assert len(fake_finetune.calls) == 1
    (record_path,) = tmp_path.glob("a/cells/*.json")
    record = read_json(record_path)
    del record["evaluation_copies"]
    write_json(record_path, record)
    cli(*command, tmp_path / "c", "--reuse", tmp_path / "a")
    assert len(fake_finetune.calls) == 2


def test_single_class_test_file_is_rejected_before_any_trial(cli, fake_finetune, recipe, tmp_path):
    (test := tmp_path / "test.csv").write_text("s1,s2,label\na,b,1\nc,d,1\n")
    code, _, stderr = cli("sweep", recipe(""), "--test", test, "--out", tmp_path / "out")
    assert code == 2 and "has one class" in stderr and not fake_finetune.calls


def test_flag_applies_only_to_trials_that_use_it(cli, fake_finetune, recipe, tmp_path):
    path = recipe("seeds = 1", rows=("a", "b"))
    path.write_text(path.read_text().replace("[rows.b]\n", "[rows.b]\nsettings.head = 'svm'\n"))
    assert cli("sweep", path, "--epochs", 2, "--out", tmp_path / "out")[0] == 0
    epochs = {call["settings"].head: call["settings"].epochs for call in fake_finetune.calls}
    assert epochs == {"standard": 2, "svm": None}


@pytest.mark.parametrize("shard", ["1/1", "1/2"])
def test_flag_unused_by_all_trials_is_rejected(cli, fake_finetune, recipe, tmp_path, shard):
    path = recipe("settings.head = 'svm'")
    code, _, stderr = cli("sweep", path, "--epochs", 2, "--shard", shard, "--out", tmp_path / "out")
    assert code == 2 and "--epochs has no effect" in stderr and not fake_finetune.calls


@pytest.mark.parametrize("flags", [(), ("--as-published",)])
def test_heads_benchmark_passes_no_unused_setting(
    cli, fake_finetune, encoder, data, tmp_path, flags
):
    path = Path(__file__).parents[2] / "benchmarks" / "heads.toml"
    assert cli("sweep", path, "--model", encoder, "--data", data, "--out", tmp_path, *flags)[0] == 0
    assert len(fake_finetune.calls) == 11
    for call in fake_finetune.calls:
        find_unused_flags(call["settings"], "electra").require_defaults(call["settings"])
