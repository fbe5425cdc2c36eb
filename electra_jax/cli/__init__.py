"""The `electra-jax` entry point. Command modules parse and print, and import their work lazily."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from electra_jax.common.errors import Preempted, TransientError, UserError
from electra_jax.common.io_errors import (
    is_access_denied,
    is_disk_full,
    is_transient,
    iterate_causes,
    summarize_error,
)
from electra_jax.common.logging import log_info

# Each has `register(app, corpus)`.
COMMAND_MODULES = (
    "run",
    "training",
    "finetuning",
    "text",
    "nli",
    "paraphrase",
    "ulmfit",
    "experiments",
)


def build_app() -> App:
    app = App(
        name="electra-jax",
        help="From news articles to a pretrained ELECTRA encoder and an honest benchmark.",
        default_parameter=Parameter(negative=(), consume_multiple=True),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    corpus = App(name="corpus", help="Build, inspect and audit data sets.")
    app.command(corpus)
    for name in COMMAND_MODULES:
        import_module(f"{__name__}.{name}").register(app, corpus)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        build_app()(arguments, exit_on_error=False)
    except CycloptsError:
        return 2
    except Preempted as stop:
        log_info(f"{stop} Run the same command to resume.")
        return 75  # EX_TEMPFAIL
    except KeyboardInterrupt:
        log_info("Interrupted. Run the same command to resume.")
        return 130
    except Exception as error:
        if not (failure := _explain_failure(error)):
            raise
        exit_code, message = failure
        log_info(f"Error: {message}")
        return exit_code
    return 0


def _explain_failure(error: Exception) -> tuple[int, str] | None:
    """Return the exit code and message for `error`, or None if it is a bug."""
    if is_disk_full(error):
        # A UserError may have misattributed the library's exception that it was raised from.
        cause = [cause for cause in iterate_causes(error) if is_disk_full(cause)][-1]
        return 2, (
            f"A disk is full ({summarize_error(cause)}). Check --out, the cache "
            "($ELECTRA_JAX_CACHE) and $TMPDIR: free some space, then run the same command."
        )
    if isinstance(error, UserError):
        return 2, str(error)
    if is_transient(error):
        reason = error if isinstance(error, TransientError) else summarize_error(error)
        return 75, f"A storage or network operation failed: {reason}. Run the same command again."
    if isinstance(error, OSError) or is_access_denied(error):
        return 2, f"{error}. Check the path and its permissions."
    return None
