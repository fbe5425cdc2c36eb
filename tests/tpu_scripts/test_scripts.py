"""The individual scripts, the examples, and static checks."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tpu_scripts.conftest import SCRIPTS_DIRECTORY

pytestmark = pytest.mark.slow

JOB = ["pretrain", "gs://b/text", "--out", "gs://b/run"]
SPECIAL_ARGUMENTS = [
    "two  spaces",
    "it's",
    '"q"',
    "$HOME",
    "$(touch x)",
    "`touch x`",
    "a\nb\n",
    "",
    "~",
    "*",
]


def test_individual_scripts_are_idempotent_when_ssh_commands_repeat(cloud):
    cloud.inject_faults(repeat_ssh=True, queue_waits=1)
    cloud.set_job_script("echo step 1; wait_for_release")
    assert "WAITING_FOR_RESOURCES" in cloud.run_script("create", "--type=v4-16", "--queued")
    cloud.run_script("create", "--type=v4-16", "--queued")
    assert "setup.sh first" in cloud.run_script("launch", *JOB, code=2)

    cloud.run_script("setup", "--extras", "torch,xgboost")
    source = cloud.root / "hosts/1-1/electra-jax-host/source"
    for name in ".python-version", "constraints.txt":
        assert (source / name).read_bytes() == (SCRIPTS_DIRECTORY.parent / name).read_bytes()
    assert "--constraint source/constraints.txt" in (cloud.root / "pip.log").read_text()
    install_command, venv_command = sorted(set((cloud.root / "uv.log").read_text().splitlines()))
    assert f"--python {(source / '.python-version').read_text().strip()} venv" in venv_command
    assert "--constraints source/constraints.txt" in install_command
    assert install_command.endswith("./source[torch,xgboost] jax[tpu]")
    assert (source / "electra_jax/common/errors.py").is_file() and not (source / ".venv").exists()

    cloud.run_script("launch", *JOB)
    assert "already running" in cloud.run_script("launch", "electra-jax", *JOB)
    assert "another job" in cloud.run_script("launch", *JOB, "--uncased", code=2)
    cloud.wait_until(lambda: "step 1" in cloud.run_script("logs", "--worker", "1"))
    assert re.search(r"READY.\nrunning \S+ \S+ step 1\n", cloud.run_script("status"))
    assert len(cloud.starts) == 2

    cloud.inject_faults(repeat_ssh=False)
    assert "a job is running" in cloud.run_script("setup", code=2)
    cloud.run_script("stop")
    assert cloud.run_script("status").count("exited-75") == 2
    cloud.run_script("delete")
    assert cloud["created_node_count"] == 1 and cloud.is_empty
    assert "ABSENT" in cloud.run_script("logs", code=1)


def test_repeated_start_does_not_rerun_finished_job(cloud):
    cloud.run_script("create", "--type", "v4-8")
    cloud.run_script("setup")
    home = cloud.root / "hosts/1-0"
    command = [SCRIPTS_DIRECTORY / "host/job.sh", "start", "id", "attempt", "electra-jax", "plan"]
    for _ in range(2):
        subprocess.run(command, env=cloud.environment | {"HOME": str(home)}, check=True)
        cloud.wait_until(lambda: "exited-0" in cloud.run_script("status"))
    assert len(cloud.starts) == 1


def test_corpus_command_gets_unchanged_arguments_on_worker_0_only(cloud):
    rng = random.Random(0)
    random_arguments = [
        "".join(rng.choices("'\"\\$`&;|<>(){}!#*?~ \t\n=-%ñ日", k=8)) for _ in range(50)
    ]
    job = [
        "corpus",
        "nli",
        "--out",
        "gs://b/my run",
        *SPECIAL_ARGUMENTS,
        "--dry-run",
        "--",
        *random_arguments,
    ]
    cloud.inject_faults(repeat_ssh=True)
    cloud.run_script("supervise", "--type", "v4-16", *job)
    assert cloud.starts == [["0", "", "cpu", "gs://b/.electra-jax/compilation-cache", *job]]


@pytest.mark.parametrize(
    ("tpu_type", "image"),
    [
        ("v3-8", "tpu-ubuntu2204-base"),
        ("v4-32", "tpu-ubuntu2204-base"),
        ("v5litepod-4", "v2-alpha-tpuv5-lite"),
        ("v5p-8", "v2-alpha-tpuv5"),
        ("v6e-1", "v2-alpha-tpuv6e"),
    ],
)
def test_create_selects_image_by_tpu_generation(cloud, tpu_type, image):
    cloud.run_script(
        "create", "--type", tpu_type, "--create-flag", "--service-account=me@example.org"
    )
    assert cloud["node"]["version"] == image and "spot" not in cloud["node"]
    assert cloud["node"]["service-account"] == "me@example.org"


@pytest.mark.parametrize("flag", ["--runtime-version=x", "--autocheckpoint-enabled", "--spot=yes"])
def test_fake_gcloud_rejects_unknown_flags(cloud, flag):
    output = cloud.run_script("create", "--type", "v4-8", "--create-flag", flag, code=1)
    assert "unrecognized arguments" in output and cloud.is_empty


def test_delete_exits_with_error_when_api_is_unreachable(cloud):
    cloud.run_script("create", "--type", "v4-8")
    cloud.inject_faults(outages=999)
    assert "MAY STILL BE BILLED" in cloud.run_script("delete", code=1)


@pytest.mark.parametrize(
    "script", ["create", "setup", "launch", "status", "logs", "stop", "delete", "supervise"]
)
def test_help_and_dry_run_do_not_call_gcloud(cloud, script):
    assert cloud.run_script(script, "--help").startswith(f"Usage: {script}.sh")
    job = JOB if script in ("launch", "supervise") else []
    assert "gcloud compute tpus" in cloud.run_script(script, "--type", "v4-8", "--dry-run", *job)
    assert cloud["calls"] == []


OPTION_EFFECTS = {
    "--name=other": ("create setup launch status logs stop delete supervise", " other"),
    "--zone=z-9": ("create setup launch status logs stop delete supervise", "--zone=z-9"),
    "--spot": ("create supervise", "--spot"),
    "--queued": ("create supervise", "queued-resources create"),
    "--runtime=image": ("create supervise", "--version=image"),
    "--create-flag=--reserved": ("create supervise", "--reserved"),
    "--extras=torch": ("setup supervise", " torch"),
    "--worker=3": ("logs", "--worker=3"),
    "--follow": ("logs", "log --follow"),
}


@pytest.mark.parametrize("option", OPTION_EFFECTS)
def test_option_changes_gcloud_command_or_is_rejected(cloud, option):
    accepting_scripts, expected = OPTION_EFFECTS[option]
    for script in OPTION_EFFECTS["--name=other"][0].split():
        is_accepted = script in accepting_scripts.split()
        if script == "delete" and "supervise" in accepting_scripts and not is_accepted:
            cloud.run_script(script, "--type=v4-8", "--dry-run", option, code=0)
            continue
        job = JOB if script in ("launch", "supervise") else []
        arguments = "--type=v4-8", "--dry-run", option, *job
        output = cloud.run_script(script, *arguments, code=0 if is_accepted else 2)
        assert (expected if is_accepted else "has no effect") in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["create", "--type=v4-8", "--spot=false"], "--spot takes no value"),
        (["setup", "--extras=torch,xgbost"], "xgbost is not an extra"),
        (["stop", *JOB], "takes no command"),
        (["delete", "--follow"], "MAY STILL BE BILLED"),
    ],
)
def test_unused_argument_is_rejected(cloud, arguments, message):
    assert message in cloud.run_script(*arguments, code=2) and cloud["calls"] == []


def test_options_that_conflict_with_existing_tpu_are_rejected(cloud):
    cloud.run_script("create", "--type=v4-8", "--runtime=image", "--project=other-project")
    assert cloud["project"] == "other-project"
    cloud.run_script("create", "--type=v4-8", "--runtime=image")
    for option in "--spot", "--queued", "--runtime=other":
        assert "was created without" in cloud.run_script("create", option, code=2)
    assert "is a v4-8, not a v3-8" in cloud.run_script("delete", "--type=v3-8", code=2)
    for option in "--type=v3-8", "--spot", "--create-flag=--reserved":
        cloud.run_script("supervise", option, *JOB, code=2)
    assert cloud["created_node_count"] == 1 and cloud.starts == []
    cloud.environment["TPU_TYPE"] = "v3-8"  # A default must not block the deletion.
    cloud.run_script("delete")
    assert cloud.is_empty


def test_create_stops_waiting_in_unknown_state(cloud):
    cloud.environment["TPU_UNRESPONSIVE_POLLS"] = "3"
    cloud.run_script("create", "--type=v4-8")
    with cloud.edit_state() as state:
        state["node"]["state"] = "UNKNOWN"
    assert "is UNKNOWN. Run delete.sh" in cloud.run_script("create", code=1)


@pytest.mark.parametrize("size", ["small", "base"])
@pytest.mark.parametrize(("case", "flag"), [("cased", ""), ("uncased", " --uncased")])
def test_example_scripts_pretrain_published_models(cloud, size, case, flag):
    options = ["--type", "v3-8", "--dry-run"]
    output = cloud.run_script(f"examples/{size}-{case}", "gs://b/text", "gs://b/run", *options)
    assert f"electra-jax {' '.join(JOB)} --preset {size}{flag} --as-published" in output


def test_shellcheck_reports_no_issues():
    command = [Path(sys.executable).with_name("shellcheck"), *SCRIPTS_DIRECTORY.rglob("*.sh")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_local_scripts_use_only_features_available_on_macos():
    bash_4_pattern = (
        r"mapfile|readarray|declare -[Agn]|local -[An]|&>>|\|&|;;?&|wait -n|\w(,,|\^\^|@Q)\}"
    )
    linux_pattern = r"\b(flock|setsid|realpath|readlink -f|timeout|sed -i|date -d|grep -P)\b"
    for script in SCRIPTS_DIRECTORY.glob("*.sh"):
        assert not re.search(f"{bash_4_pattern}|{linux_pattern}", script.read_text()), script
