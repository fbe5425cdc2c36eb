"""Loopback fakes of Google Cloud Translation and of a file server."""

import html
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve_http(handle_request):
    """Yield the base URL of a server that calls `handle_request(request) -> (status, bytes)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = handle_request(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serve_files(files):
    return serve_http(lambda r: (200, files[r.path]) if r.path in files else (404, b""))


def build_error_response(status, message, reason):
    errors = [{"message": message, "domain": "usageLimits", "reason": reason}]
    body = {"error": {"code": status, "message": message, "errors": errors}}
    return status, json.dumps(body).encode()


RATE_LIMIT = build_error_response(403, "User Rate Limit Exceeded", "userRateLimitExceeded")
DAILY_LIMIT = build_error_response(403, "Daily Limit Exceeded", "dailyLimitExceeded")


class FakeGoogleTranslate:
    """Version 2 of the API, with its documented limits and its HTML default."""

    def __init__(self):
        self.request_count = 0
        self.billed_texts = []
        self.headers = []
        self.inject_error = lambda request_number: None
        self.translate = lambda text, source, target: f"{target}: {text}"

    def __call__(self, request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        self.request_count += 1
        self.headers.append(request.headers)
        if response := self.inject_error(self.request_count):
            return response
        query = json.loads(body)
        if request.path.partition("?")[0] != "/language/translate/v2":
            return build_error_response(404, "Not Found", "notFound")
        if len(query["q"]) > 128:
            return build_error_response(400, "Too many text segments", "invalid")
        if len(body) > 100_000:
            return build_error_response(400, "Request payload size exceeds the limit", "badRequest")
        self.billed_texts += [(query["source"], query["target"], text) for text in query["q"]]
        texts = [self.translate(text, query["source"], query["target"]) for text in query["q"]]
        if query.get("format") != "text":
            texts = map(html.escape, texts)
        translations = [{"translatedText": text} for text in texts]
        return 200, json.dumps({"data": {"translations": translations}}).encode()
