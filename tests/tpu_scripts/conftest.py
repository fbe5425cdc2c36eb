"""A fake cloud. Its PATH has only fakes and basic tools, so the real gcloud is unreachable."""

import marshal
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.tpu_scripts import fake_gcloud

SCRIPTS_DIRECTORY = Path(__file__).parents[2] / "tpu_scripts"
TOOLS = (
    "bash cat chmod cksum cp cut date dirname env flock grep gzip iconv mkdir mktemp mv realpath "
    "rm sed setsid sleep sort tail tar touch tr true uname"
)
FAKE_TOOLS = {
    "gcloud": f'exec "{sys.executable}" -I -S "{fake_gcloud.__file__}" "$@"',
    "sudo": "exit 1",
    "ssh-add": '[ "$1" = -l ] && [ -e "$FAKE_CLOUD/agent" ]',
    # `python3 -m pip install --target uv uv`
    "python3": """
        echo "$*" >>"$FAKE_CLOUD/pip.log"
        mkdir -p uv/bin && cp "$(dirname "$0")/fake-uv" uv/bin/uv""",
    "fake-uv": """
        echo "$*" >>"$FAKE_CLOUD/uv.log"
        [ ! -e "$FAKE_CLOUD/broken-install" ] || { echo No solution found >&2; exit 1; }
        mkdir -p venv/bin && cp "$(command -v fake-electra-jax)" venv/bin/electra-jax""",
    # Records its environment and arguments, then runs the test's job.sh.
    "fake-electra-jax": """
        cd "$FAKE_CLOUD"
        code=$(<job.sh) start=starts/$(date +%s%N)-$FAKE_WORKER
        trap 'touch saved-$FAKE_WORKER; exit 75' TERM
        wait_for_release() { until [ -e finish ]; do sleep 0.02; done; }
        printf '%s\\0' "$FAKE_WORKER" "$ELECTRA_JAX_DISTRIBUTED" "$JAX_PLATFORMS" \
            "$JAX_COMPILATION_CACHE_DIR" "$@" >"$start.tmp"
        mv "$start.tmp" "$start.start"
        eval "$code" """,
}


class FakeCloud:
    def __init__(self, root, tools):
        self.root, self.processes = root, []
        for directory in ("home", "starts"):
            (root / directory).mkdir()
        initial_state = {"node": None, "queue": None, "created_node_count": 0, "calls": []}
        (root / "state").write_bytes(marshal.dumps(initial_state))
        self.set_job_script("echo finished")
        self.environment = {
            "PATH": str(tools),
            "HOME": str(root / "home"),
            "FAKE_CLOUD": str(root),
            "TPU_NAME": "my-tpu",
            "TPU_ZONE": "us-central2-b",
            "TPU_POLL_SECONDS": "0.01",
        }

    def __getitem__(self, key):
        with self.edit_state() as cloud:
            return cloud[key]

    def edit_state(self):
        return fake_gcloud.open_cloud_state(self.root)

    def inject_faults(self, **faults):
        with self.edit_state() as cloud:
            cloud.update(faults)

    def set_job_script(self, shell_code):
        (self.root / "job.sh").write_text(shell_code)

    def release_job(self):
        (self.root / "finish").touch()

    @property
    def starts(self):
        """One list per job start and host: worker index, three variables, then the arguments."""
        files = sorted(self.root.glob("starts/*.start"))
        return [file.read_bytes().decode().split("\0")[:-1] for file in files]

    @property
    def is_empty(self):
        return self["node"] is None and self["queue"] is None

    def start_script(self, script, *arguments):
        process = subprocess.Popen(
            # A background test run ignores SIGINT, and bash cannot trap an ignored signal.
            ["env", "--default-signal=INT", SCRIPTS_DIRECTORY / f"{script}.sh", *arguments],
            env=self.environment,
            cwd=self.root / "home",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def wait_for_exit(self, process, code=0):
        output = process.communicate(timeout=600)[0]
        assert process.returncode == code, output
        return output

    def run_script(self, script, *arguments, code=0):
        return self.wait_for_exit(self.start_script(script, *arguments), code)

    def wait_until(self, condition):
        for _ in range(6000):
            if condition():
                return
            time.sleep(0.02)
        pytest.fail("wait_until timed out after 120 seconds")

    def wait_for_polls(self, count):
        expected_count = self["calls"].count("tpu-vm describe") + count
        self.wait_until(lambda: self["calls"].count("tpu-vm describe") >= expected_count)

    def power_off(self, *workers):
        for worker in workers:
            home = fake_gcloud.list_home_directories(self.root, self["node"])[worker]
            self.wait_until(Path(home, "electra-jax-host/pid").exists)
            fake_gcloud.power_off(home)

    def preempt(self):
        node = self["node"]
        with self.edit_state() as cloud:
            if cloud["queue"]:
                cloud["queue"]["state"], cloud["node"] = "SUSPENDED", None
            else:
                cloud["node"]["state"] = "PREEMPTED"
        for home in fake_gcloud.list_home_directories(self.root, node):
            fake_gcloud.power_off(home)


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tools")
    for tool in TOOLS.split():
        if not shutil.which(tool):
            pytest.skip(f"the fake TPU hosts require {tool}")
        (directory / tool).symlink_to(shutil.which(tool))
    for name, script in FAKE_TOOLS.items():
        (directory / name).write_text(f"#!{directory}/bash\n{script}\n")
        (directory / name).chmod(0o755)
    return directory


@pytest.fixture
def cloud(tmp_path, tools):
    cloud = FakeCloud(tmp_path, tools)
    yield cloud
    for process in cloud.processes:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
    cloud.release_job()
