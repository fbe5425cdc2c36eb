"""supervise.sh from start to teardown, with the job running on fake hosts."""

import os
import signal

import pytest

pytestmark = pytest.mark.slow

JOB = ["pretrain", "gs://b/text", "--out", "gs://b/run"]
ONE_HOST, TWO_HOSTS = ["--type", "v4-8"], ["--type", "v4-16"]


def supervise_until_running(cloud, *options, host_count=1):
    cloud.set_job_script("wait_for_release; echo finished")
    supervisor = cloud.start_script("supervise", *options, *JOB)
    cloud.wait_until(lambda: len(cloud.starts) == host_count)
    return supervisor


def test_queued_spot_slice_resumes_after_preemption_and_is_deleted(cloud):
    cloud.inject_faults(queue_waits=3)
    supervisor = supervise_until_running(cloud, *TWO_HOSTS, "--spot", "--queued", host_count=2)
    assert "spot" in cloud["node"]
    cloud.preempt()
    cloud.wait_until(lambda: len(cloud.starts) == 4)
    cloud.release_job()
    output = cloud.wait_for_exit(supervisor)
    assert "WAITING_FOR_RESOURCES" in output and "SUSPENDED" in output
    cache = "gs://b/.electra-jax/compilation-cache"
    assert sorted(cloud.starts) == [[worker, "tpu", "", cache, *JOB] for worker in "0011"]
    assert cloud["created_node_count"] == 2 and cloud.is_empty
    # The replacement is set up like the first, and the checkout snapshot is deleted.
    assert len(set((cloud.root / "uv.log").read_text().splitlines())) == 2
    assert not list(cloud.root.glob("home/.cache/electra-jax/*"))
    (log,) = cloud.root.glob("home/my-tpu-*.log")
    assert log.read_text().count("finished") == 2


def test_capacity_errors_and_api_outage_are_retried(cloud):
    cloud.inject_faults(capacity_errors=6)
    supervisor = supervise_until_running(cloud, *ONE_HOST, "--spot")
    cloud.wait_for_polls(2)
    cloud.inject_faults(outages=8)
    cloud.wait_for_polls(2)
    cloud.release_job()
    assert "Google Cloud is unreachable" in cloud.wait_for_exit(supervisor)
    assert [start[:3] for start in cloud.starts] == [["0", "", ""]]
    assert cloud["created_node_count"] == 1 and cloud.is_empty


@pytest.mark.parametrize(
    "preemption",
    [{"polls_until_preemption": 3}, {"polls_until_preemption": 8, "unresponsive_workers": [1]}],
)
def test_crash_before_reported_preemption_is_not_an_error(cloud, preemption):
    cloud.set_job_script("wait_for_release; exit 134")
    supervisor = cloud.start_script("supervise", *TWO_HOSTS, "--spot", *JOB)
    cloud.wait_until(lambda: len(cloud.starts) == 2)
    cloud.wait_for_polls(1)
    cloud.set_job_script("echo finished")
    with cloud.edit_state() as state:
        state["node"].update(preemption)
        cloud.release_job()
    cloud.wait_for_exit(supervisor)
    assert len(cloud.starts) == 4 and cloud.is_empty


def test_unresponsive_tpu_is_replaced(cloud):
    cloud.environment["TPU_UNRESPONSIVE_POLLS"] = "3"
    supervisor = supervise_until_running(cloud, *ONE_HOST)
    cloud.wait_for_polls(1)
    cloud.set_job_script("echo finished")
    with cloud.edit_state() as state:
        state["node"]["unresponsive_workers"] = [0]
    cloud.wait_for_exit(supervisor)
    assert cloud["created_node_count"] == 2 and cloud.is_empty


def test_tpu_stuck_in_unknown_state_is_replaced(cloud):
    cloud.environment["TPU_UNRESPONSIVE_POLLS"] = "3"
    supervisor = supervise_until_running(cloud, *ONE_HOST)
    cloud.set_job_script("echo finished")
    with cloud.edit_state() as state:
        state["node"]["state"] = "UNKNOWN"
    assert "stuck in state UNKNOWN" in cloud.wait_for_exit(supervisor)
    assert cloud["created_node_count"] == 2 and cloud.is_empty


PREEMPTED_ERROR = 3, "update is not supported while in state PREEMPTED [EID: 0x1]"
INTERNAL_ERROR = 13, "an internal error has occurred"


@pytest.mark.parametrize("options", [["--spot"], ["--spot", "--queued"]])
def test_preemption_and_capacity_errors_during_creation_are_not_failures(cloud, options):
    cloud.inject_faults(creation_errors=[PREEMPTED_ERROR, INTERNAL_ERROR])
    output = cloud.run_script("supervise", *ONE_HOST, *options, *JOB)
    assert "could not be created" not in output and "queued request failed" not in output
    assert cloud["creation_errors"] == [] and len(cloud.starts) == 1 and cloud.is_empty


@pytest.mark.parametrize(
    ("error", "options"), [(INTERNAL_ERROR, []), ((3, "Invalid runtime version"), ["--spot"])]
)
def test_other_creation_errors_are_not_capacity_errors(cloud, error, options):
    cloud.inject_faults(creation_errors=[error])
    assert error[1] in cloud.run_script("create", *ONE_HOST, *options, code=1)


def test_host_reboot_makes_other_hosts_save_and_all_resume(cloud):
    supervisor = supervise_until_running(cloud, *TWO_HOSTS, host_count=2)
    cloud.set_job_script("echo finished")
    cloud.power_off(1)
    cloud.wait_for_exit(supervisor)
    assert (cloud.root / "saved-0").exists()
    assert len(cloud.starts) == 4 and cloud["created_node_count"] == 1 and cloud.is_empty


@pytest.mark.parametrize("code", [1, 2])
def test_job_error_on_any_host_ends_run(cloud, code):
    cloud.set_job_script(
        f'[ "$FAKE_WORKER" = 0 ] && wait_for_release; echo out of memory >&2; exit {code}'
    )
    cloud.run_script("supervise", *TWO_HOSTS, *JOB, code=code)
    assert len(cloud.starts) == 2 and cloud.is_empty
    assert "out of memory" in next(cloud.root.glob("home/*.log")).read_text()


def test_supervisor_aborts_after_five_restarts(cloud):
    cloud.environment["TPU_HEALTHY_POLLS"] = "1"
    cloud.set_job_script("wait_for_release; rm finish; exit 75")
    supervisor = cloud.start_script("supervise", *ONE_HOST, *JOB)
    for start_count in range(1, 6):
        cloud.wait_until(lambda: len(cloud.starts) == start_count)  # noqa: B023
        cloud.wait_for_polls(2)  # Each attempt runs for long enough to reset failure_count.
        cloud.release_job()
    assert "Aborting" in cloud.wait_for_exit(supervisor, 1)
    assert len(cloud.starts) == 5 and cloud.is_empty


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("quota_errors", "Quota limit"),
        ("queue_failures", "queued request failed"),
        ("", "solution"),
    ],
)
def test_supervisor_aborts_after_repeated_creation_or_setup_failures(cloud, fault, message):
    cloud.inject_faults(**{fault: 99})
    (cloud.root / "broken-install").touch()
    assert message in cloud.run_script("supervise", *ONE_HOST, "--queued", *JOB, code=1)
    assert cloud.starts == [] and cloud.is_empty


@pytest.mark.parametrize(("signal_number", "code"), [(signal.SIGINT, 130), (signal.SIGHUP, 143)])
def test_sigint_or_sighup_saves_job_and_deletes_tpu(cloud, signal_number, code):
    cloud.inject_faults(delete_failures=1)
    supervisor = supervise_until_running(cloud, *ONE_HOST)
    supervisor.stdout.close()
    os.killpg(supervisor.pid, signal_number)
    cloud.wait_until((cloud.root / "saved-0").exists)
    os.killpg(supervisor.pid, signal.SIGINT)
    assert supervisor.wait(timeout=600) == code
    assert cloud.is_empty


def test_sigint_during_provisioning_deletes_queued_resource(cloud):
    cloud.inject_faults(provisioning_waits=999)
    supervisor = cloud.start_script("supervise", *ONE_HOST, "--queued", *JOB)
    cloud.wait_until(lambda: (cloud["queue"] or {}).get("state") == "PROVISIONING")
    os.killpg(supervisor.pid, signal.SIGINT)
    cloud.wait_until(lambda: "queued-resources delete" in cloud["calls"])
    cloud.inject_faults(provisioning_waits=0)
    cloud.wait_for_exit(supervisor, 130)
    assert cloud.starts == [] and cloud.is_empty


def test_only_same_command_takes_over_from_killed_supervisor(cloud):
    first_supervisor = supervise_until_running(cloud, *ONE_HOST)
    cloud.wait_for_polls(1)
    os.killpg(first_supervisor.pid, signal.SIGKILL)
    assert "another supervised job" in cloud.run_script("supervise", *JOB, "--uncased", code=2)
    second_supervisor = cloud.start_script("supervise", *ONE_HOST, *JOB)
    cloud.wait_for_polls(3)
    cloud.release_job()
    cloud.wait_for_exit(second_supervisor)
    assert len(cloud.starts) == 1 and cloud.is_empty


def test_supervisor_never_deletes_tpu_it_did_not_create(cloud):
    cloud.run_script("create", *ONE_HOST)
    assert "was not deleted" in cloud.run_script("supervise", *JOB)
    assert len(cloud.starts) == 1
    cloud.preempt()
    assert "not created for this job" in cloud.run_script("supervise", *ONE_HOST, *JOB, code=1)
    assert "tpu-vm delete" not in cloud["calls"] and cloud["node"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pretrain", "gs://b/text", "--out", "runs/a"], "would be lost"),
        (["predict", "gs://b/m", "gs://b/t.csv", "--out=p.csv"], "would be lost"),
        ([*JOB, "--out", "/tmp/second"], "would be lost"),
        (["pretrain", "gs://b/text", "runs/a"], "requires --out gs://"),
        (["pretrain", "news", "--out", "gs://b/run"], "cannot read news"),
        (["finetune", "a/b", "--train=news/t.csv", "--out", "gs://b/f"], "cannot read news/t.csv"),
        ([*TWO_HOSTS, "degrade", "gs://b/m", "--out", "gs://b/d"], "runs on one host"),
        ([*TWO_HOSTS, *JOB], "ssh-add"),
        (["--steps", "5", *JOB], "unknown option --steps"),
        ([], "pass an electra-jax command"),
    ],
)
def test_invalid_arguments_are_rejected_before_creation(cloud, arguments, message):
    (cloud.root / "agent").touch()
    (cloud.root / "home/news").mkdir()
    (cloud.root / "home/news/t.csv").touch()
    assert message in cloud.run_script("supervise", *ONE_HOST, *arguments, code=2)
    assert cloud["calls"] == []
