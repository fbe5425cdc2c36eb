import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.paraphrase.translation import build_route, translate_texts
from tests.corpus.paraphrase.servers import DAILY_LIMIT, RATE_LIMIT, build_error_response

QUESTIONS = [f'Isn\'t "{number}" <odd>?' for number in range(600)]


def translate_to_indonesian(google, texts=QUESTIONS, max_cost=10):
    return translate_texts(texts, build_route(google.name, "en", "id"), max_cost)


def test_requests_use_plain_text_and_respect_limits(google):
    texts = QUESTIONS + [f"{number} " + "😀" * 2000 for number in range(9)] + ["long " * 3000 + "?"]
    assert translate_to_indonesian(google, texts + texts) == {text: f"id: {text}" for text in texts}
    assert [text for _, _, text in google.billed_texts] == texts
    assert not any("authorization" in headers for headers in google.headers)


def test_oversized_text_is_rejected_before_any_request(google):
    with pytest.raises(UserError, match="exceeds Google's limit"):
        translate_to_indonesian(google, [*QUESTIONS, "字" * 20_000])
    assert google.request_count == 0


def test_transient_errors_are_retried(google):
    quota_error = build_error_response(
        429, "Quota exceeded for 'Characters per minute'", "rateLimitExceeded"
    )
    errors = {
        2: RATE_LIMIT,
        3: RATE_LIMIT,
        5: quota_error,
        7: build_error_response(503, "Down", "backendError"),
    }
    google.inject_error = errors.get
    assert len(translate_to_indonesian(google)) == len(google.billed_texts) == len(QUESTIONS)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (DAILY_LIMIT, "daily quota"),
        (
            build_error_response(
                429, "Quota exceeded for 'Characters per day'", "rateLimitExceeded"
            ),
            "daily",
        ),
        (
            build_error_response(403, "Cloud Translation API is disabled", "accessNotConfigured"),
            "is disabled",
        ),
        (build_error_response(400, "Bad language pair", "invalid"), "Bad language pair"),
    ],
)
def test_permanent_error_stops_immediately_and_keeps_cache(google, response, message):
    google.inject_error = {3: response}.get
    with pytest.raises(UserError, match=message):
        translate_to_indonesian(google)
    assert google.request_count == 3
    assert len(translate_to_indonesian(google)) == len(google.billed_texts) == len(QUESTIONS)


def test_persistent_rate_limit_times_out_with_user_error(google, monkeypatch):
    monkeypatch.setattr(
        "electra_jax.corpus.paraphrase.google_translator.RETRY_TIMEOUT_SECONDS", 0.05
    )
    google.inject_error = lambda _: RATE_LIMIT
    with pytest.raises(UserError, match="User Rate Limit Exceeded"):
        translate_to_indonesian(google)


def test_credentials_come_from_api_key_or_google_auth(google, monkeypatch):
    from google.auth.exceptions import DefaultCredentialsError

    def raise_missing_credentials(**_):
        raise DefaultCredentialsError("None were found.")

    monkeypatch.setattr("google.auth.default", raise_missing_credentials)
    monkeypatch.delenv("GOOGLE_TRANSLATE_API_KEY", raising=False)
    route = build_route(google.name.replace("http:", "https:"), "en", "id")
    with pytest.raises(UserError, match="GOOGLE_TRANSLATE_API_KEY"):
        translate_texts(["Why?"], route, 1)
    monkeypatch.setenv("GOOGLE_TRANSLATE_API_KEY", "fake-key")
    assert route[0].create_client()._credentials.token == "fake-key"
    translate_to_indonesian(google, ["Why?"])
    assert "fake-key" not in str(google.headers[0])
