"""Google Cloud Translation (Basic, v2) through its official client."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from electra_jax.common.errors import UserError, import_extra
from electra_jax.common.logging import log_info

# From Google's pages on quotas and pricing.
MAX_BATCH_SIZE = 128
MAX_BATCH_CHARACTERS = 5_000
MAX_REQUEST_BYTES = 100_000
DOLLARS_PER_MILLION_CHARACTERS = 20
# Exponential backoff, capped at the one-minute window of Google's rate limit.
INITIAL_DELAY_SECONDS, MAX_DELAY_SECONDS, RETRY_TIMEOUT_SECONDS = 1.0, 60.0, 600.0

API_KEY_VARIABLE = "GOOGLE_TRANSLATE_API_KEY"
RESUME_HINT = "Completed translations are cached. Run the same command to resume."


class GoogleTranslator:
    dollars_per_character = DOLLARS_PER_MILLION_CHARACTERS / 1e6

    def __init__(self, source: str, target: str, endpoint: str = "") -> None:
        self.api = import_extra("google.cloud.translate_v2", "translate", "--translator google")
        if endpoint and not endpoint.startswith(("http://", "https://")):
            raise UserError(f"The URL in --translator google@{endpoint} must start with https://.")
        self.source, self.target, self.endpoint = source, target, endpoint.rstrip("/")
        self.name = f"google{'@' * bool(endpoint)}{self.endpoint} {source} to {target}"

    def translate(self, texts: Sequence[str]) -> Iterator[dict[str, str]]:
        from google.api_core.exceptions import GoogleAPIError
        from google.api_core.retry import Retry
        from google.auth.exceptions import GoogleAuthError

        batches = list(_split_into_batches(texts))
        retry = Retry(
            _is_retryable_error,
            initial=INITIAL_DELAY_SECONDS,
            maximum=MAX_DELAY_SECONDS,
            timeout=RETRY_TIMEOUT_SECONDS,
            on_error=lambda error: log_info(f"Retrying after error: {_format_error(error)}"),
        )
        try:
            request = retry(self.create_client().translate)
            # One request at a time, so a killed process loses at most one paid request.
            for batch in batches:
                # The default format is HTML, in which quotes are returned as entities.
                results = request(batch, self.target, format_="text", source_language=self.source)
                yield {result["input"]: result.get("translatedText", "") for result in results}
        except GoogleAuthError as error:
            raise UserError(
                f"Google credentials are missing or invalid: {error} Set {API_KEY_VARIABLE}, "
                "or run: gcloud auth application-default login"
            ) from None
        except GoogleAPIError as error:
            if _is_daily_limit(error):
                raise UserError(
                    f"Google's daily quota is exhausted until midnight Pacific Time. {RESUME_HINT}"
                ) from None
            raise UserError(f"{self.name} failed: {_format_error(error)}. {RESUME_HINT}") from None

    def create_client(self) -> Any:
        from google.auth.credentials import AnonymousCredentials

        options = {"api_endpoint": self.endpoint or None}
        if self.endpoint.startswith("http://"):  # Never send credentials unencrypted.
            return self.api.Client(credentials=AnonymousCredentials(), client_options=options)
        api_key = os.environ.get(API_KEY_VARIABLE) or None
        return self.api.Client(client_options=options | {"api_key": api_key})


def _split_into_batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    length = 0
    for text in texts:
        if len(text) > MAX_BATCH_CHARACTERS and len(json.dumps(text)) > MAX_REQUEST_BYTES - 1000:
            raise UserError(
                f"The text starting with {text[:40]!r} exceeds Google's limit of "
                f"{MAX_REQUEST_BYTES:,} bytes per request. Shorten it or remove its row."
            )
        if batch and (len(batch) == MAX_BATCH_SIZE or length + len(text) > MAX_BATCH_CHARACTERS):
            yield batch
            batch, length = [], 0
        batch.append(text)
        length += len(text)
    if batch:
        yield batch


def _is_retryable_error(error: Exception) -> bool:
    """Check `error` by its text too: Google returns 403 for both per-minute and daily limits."""
    if isinstance(error, OSError):
        return True
    status = getattr(error, "code", None) or 0
    is_throttled = status == 429 or (status == 403 and _has_keyword(error, "ratelimitexceeded"))
    return (is_throttled or status >= 500) and not _is_daily_limit(error)


def _is_daily_limit(error: Exception) -> bool:
    return _has_keyword(error, "dailylimit", "perday")


def _has_keyword(error: Exception, *keywords: str) -> bool:
    text = f"{error}{getattr(error, 'errors', '')}".casefold().replace(" ", "")
    return any(keyword in text for keyword in keywords)


def _format_error(error: Exception) -> str:
    return str(getattr(error, "cause", error)).rstrip(".")
