"""The exceptions that commands turn into exit codes, and validation of settings."""

from importlib import import_module
from types import ModuleType


class UserError(Exception):
    """An invalid input or setting. Commands print it and exit with 2.

    The message names the file and row, or the flag and its value, and says how to correct it.
    """


class TransientError(Exception):
    """A storage or network failure that persisted through its retries. Commands exit with 75."""


class Preempted(BaseException):
    """Training saved a checkpoint and stopped on SIGTERM. Commands exit with 75."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import the optional `module`, or raise a `UserError` that names the `extra` to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs {module}, which is not installed. "
            f"In your electra-jax clone, run: pip install '.[{extra}]'"
        ) from error


def format_flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def require_at_least(minimum: float, settings: object, *names: str) -> None:
    """Raise `UserError` unless each of the fields `names` is None or at least `minimum`."""
    for name in names:
        value = getattr(settings, name)
        if value is not None and not value >= minimum:
            raise UserError(f"{format_flag(name)} must be at least {minimum}, not {value}.")


def require_fraction(settings: object, *names: str) -> None:
    """Raise `UserError` unless each of the fields `names` is None or in [0, 1)."""
    for name in names:
        value = getattr(settings, name)
        if value is not None and not 0 <= value < 1:
            raise UserError(f"{format_flag(name)} must be at least 0 and below 1, not {value}.")


def require_default_settings(settings: object, reason: str, *names: str) -> None:
    """Raise `UserError` if any of the fields `names` differs from its default."""
    for name in names:
        if getattr(settings, name) != getattr(type(settings), name):
            raise UserError(f"{format_flag(name)} has no effect {reason}. Remove the flag.")
