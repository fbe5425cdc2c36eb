"""The manual's links, commands and examples. Each page runs in isolation, at a tiny size."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from electra_jax.cli import build_app, main
from tests.corpus.nli.news import make_news, write_news
from tests.samples import write_pairs

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# These commands need a service, the papers' data or human annotations. Each has its own tests.
PARSE_ONLY = r"gs://|corpus (qqp|fetch|augment|tagger|score-sheet)|sweep (newsph|qqp)|--reuse"
FLAG_OVERRIDES = {
    "run": {"--steps": 4, "--epochs": 1, "--preset": "tiny"},
    "pretrain": {"--steps": 4},
    "ulmfit": {"--steps": 4},
    "finetune": {"--steps": 4},
    "degrade": {"--steps": 4, "--seeds": 1, "--percents": 50},
    "sweep": {"--steps": 4, "--seeds": 1},
}
ARGUMENT_SUBSTITUTES = {
    "FacebookAI/xlm-roberta-base": "runs/other-encoder",
    "indobenchmark/indobert-base-p2": "runs/encoder",
    "augmented.csv": "train.csv",
    "qqp-id/valid.csv": "test.csv",
}
# The fixture with each page's initial files, where `input_directory` is not enough.
DIRECTORY_FIXTURES = {
    **dict.fromkeys(("README", "your-language"), "first_run_directory"),
    **dict.fromkeys(("comparing", "finetuning", "paraphrase"), "encoder_directory"),
}


def read_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def parse_commands(language, block):
    """Return the arguments of each `electra-jax` command in a shell block."""
    lines = block.replace("\\\n", "").splitlines() if language == "sh" else []
    commands = (shlex.split(line, comments=True) for line in lines)
    return [command[1:] for command in commands if command and command[0].endswith("electra-jax")]


def apply_test_overrides(arguments):
    arguments = [ARGUMENT_SUBSTITUTES.get(argument, argument) for argument in arguments]
    for flag, value in FLAG_OVERRIDES.get(arguments[0], {}).items():
        index = arguments.index(flag) if flag in arguments else len(arguments)
        arguments[index : index + 2] = flag, str(value)
    return arguments


def run_page(page, directory):
    with chdir(directory):
        for language, block in read_code_blocks(page):
            if language == "python":
                exec(block, {})
            elif language == "toml":
                Path("recipe.toml").write_text(block)
            for arguments in parse_commands(language, block):
                if not re.search(PARSE_ONLY, " ".join(arguments)):
                    assert main(apply_test_overrides(arguments)) == 0, arguments


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The files that the manual assumes that its reader has."""
    directory = tmp_path_factory.mktemp("inputs")
    write_news(directory / "news.jsonl", make_news(100))
    (directory / "more-text").mkdir()
    write_news(directory / "more-text/more.jsonl", make_news(20, seed=1))
    for name, row_count in {"train": 64, "valid": 20, "test": 30}.items():
        write_pairs(directory / f"{name}.csv", row_count, row_count)
    return directory


@pytest.fixture(scope="module")
def first_run_directory(input_directory, tmp_path_factory):
    """The inputs and `runs/first`. Two pages show its command, which is slow and so runs once."""
    directory = shutil.copytree(input_directory, tmp_path_factory.mktemp("first-run") / "files")
    run_page("README", directory)
    return directory


@pytest.fixture(scope="module")
def encoder_directory(input_directory, pretrained, tmp_path_factory):
    """The inputs and two encoders with different hashes but one shape, which compiles once."""
    directory = shutil.copytree(input_directory, tmp_path_factory.mktemp("encoder") / "files")
    shutil.copytree(pretrained / "model", directory / "runs/encoder/model")
    other_encoder = shutil.copytree(pretrained / "model", directory / "runs/other-encoder")
    with (other_encoder / "config.json").open("a") as config_file:
        config_file.write("\n")
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, request, tmp_path):
    initial_files = request.getfixturevalue(DIRECTORY_FIXTURES.get(page, "input_directory"))
    run_page(page, shutil.copytree(initial_files, tmp_path / "files"))


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse(page):
    app = build_app()
    for language, block in read_code_blocks(page):
        for arguments in parse_commands(language, block):
            app.parse_args(arguments, exit_on_error=False)


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]
