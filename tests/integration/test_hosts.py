"""Two CPU processes that wait for each other on the coordination service."""

import pytest

from tests.samples import start_hosts, start_python, wait_for_exit

pytestmark = pytest.mark.slow

HOST_PROGRAM = """
import contextlib, sys, time
from electra_jax.common.errors import TransientError, UserError
from electra_jax.training import hosts

hosts.initialize_distributed()
hosts.wait_for_hosts()
# From here on, any computation on a device would log its compilation.
hosts.jax.config.update("jax_log_compiles", True)

payload = ["x" * 5_000_000]
assert hosts.run_on_primary_host(lambda: time.sleep(0.3) or payload) == payload
if not hosts.is_primary_host():
    time.sleep(0.3)
    open(sys.argv[1], "w").close()
hosts.wait_for_hosts()
open(sys.argv[1]).close()
for error in UserError("bad row"), TransientError("503"), KeyboardInterrupt(), RuntimeError("bug"):
    def raise_error():
        raise error
    try:
        hosts.run_on_primary_host(raise_error)
    except type(error) as received:
        print("received", type(received).__name__, received)

for failing_hosts in [0], [1], [0, 1]:
    try:
        with hosts.enter_on_primary_host(contextlib.nullcontext()):
            with hosts.enter_on_primary_host(contextlib.nullcontext()):
                if hosts.jax.process_index() in failing_hosts:
                    raise ConnectionResetError(f"reset on {failing_hosts}")
                hosts.wait_for_hosts()
    except (ConnectionResetError, TransientError) as error:
        print(error)
    assert hosts.run_on_primary_host(lambda: failing_hosts) == failing_hosts
"""


def test_hosts_exchange_results_and_errors_without_device_collectives(tmp_path):
    processes = start_hosts("-c", HOST_PROGRAM, tmp_path / "marker", start_process=start_python)
    for output in map(wait_for_exit, processes):
        assert output.count("received") == 4 and "Compiling" not in output
        assert "UserError bad row" in output and "TransientError 503" in output
        assert all(f"reset on {indices}" in output for indices in ([0], [1], [0, 1]))
