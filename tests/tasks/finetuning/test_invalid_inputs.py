import pytest

from tests.samples import STORED_ENCODER

PAIRS, TEXTS = "s1,s2,label\na,b,1\nc,d,0\n", "text,label\na,1\nc,0\n"
SCORES = "text,score\na,0.5\nb,1.5\nc,2.25\nd,4\n"
TAGS = "tokens,tags\na b,B-PER O\nc d,O B-PER\n"
LISTS = "text,labels\np,a|b\nq,a\nr,b\n"


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({"train": "s1,s2,label\na,b,1\nc,d,1.0\n"}, (), "only one class"),
        ({"train": PAIRS, "test": PAIRS.replace("0", "2")}, (), "test.csv, line 3: the label '2'"),
        ({"train": PAIRS}, ("--text-columns", "body"), "'body'"),
        ({"train": TEXTS}, ("--prompt", "is"), "--prompt goes between two texts"),
        ({"train": TEXTS}, ("--max-length", 999), "at most 32 for this model, not 999"),
        ({"train": "text,a,b\nx,1,0\ny,0,maybe\n"}, ("--label-columns", "a,b"), "hold 0 or 1"),
        ({"train": SCORES + "e,high\n"}, (), "train.csv, line 6"),
        ({"train": SCORES, "test": "text,score\nx,1\ny,high\n"}, (), "test.csv, line 3"),
        ({"train": SCORES}, ("--head", "svm"), "Choose a neural head"),
        ({"train": SCORES}, ("--class-weights", "sqrt"), "has no effect in regression"),
        ({"train": SCORES}, ("--label-names", "0=a"), "applies to classification"),
        ({"train": TAGS + "e f g,O B-PER\n"}, (), "train.csv, line 4"),
        ({"train": TAGS, "test": "tokens,tags\nx y,B-A B-B\n"}, (), "from line 2 on"),
        ({"train": TAGS}, ("--head", "ann"), "cannot tag words"),
        ({"train": TAGS}, ("--pooling", "mean"), "has no effect in tagging"),
        ({"train": LISTS, "test": "text,labels\nx,a\ny,a|z\n"}, (), "line 3: the label 'z'"),
        *(
            ({"train": TEXTS}, ("--label-names", names), "distinct new names")
            for names in ("2=a", "0=a,1=A", "0=1,1=0", "0")
        ),
    ],
)
def test_invalid_input_exits_2_and_writes_nothing(cli, tmp_path, files, flags, message):
    for name, content in files.items():
        (tmp_path / f"{name}.csv").write_text(content)
        flags += f"--{name}", tmp_path / f"{name}.csv"
    code, _, stderr = cli("finetune", STORED_ENCODER, *flags, "--out", tmp_path / "out")
    assert code == 2 and message in stderr and not list(tmp_path.glob("out/*"))


def test_unknown_model_without_network_exits_2(cli, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    code, _, stderr = cli(
        "finetune", "nobody/nothing", "--train", pairs["train"], "--out", tmp_path
    )
    assert code == 2 and "Check the name and the network" in stderr and "Traceback" not in stderr
