"""Commands in processes that are forked from a server, which imports the libraries only once."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import jax

from electra_jax import pretrain
from electra_jax.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [__name__, pretrain.__module__, "orbax.checkpoint", "sklearn.metrics"]
)


class ForkedCommand:
    """The part of `subprocess.Popen` that the tests use.

    The environment is the server's, so JAX options are passed as `jax_options`.
    """

    def __init__(self, *arguments, **jax_options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [str(argument) for argument in arguments]
        self._process = _CONTEXT.Process(
            target=_run_command, args=(command, self._log.name, jax_options)
        )
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def communicate(self, timeout=None):
        self._process.join(timeout)
        with self._log:
            return Path(self._log.name).read_text(), None


def _run_command(arguments, log_path, jax_options):
    with Path(log_path).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    for name, value in jax_options.items():
        jax.config.update(name, value)
    sys.exit(main(arguments))
