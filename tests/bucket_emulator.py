"""A Google Cloud Storage emulator on loopback, with every client pointed at it.

A test module imports both fixtures: `from tests.bucket_emulator import bucket, emulator`.
"""

import io
import threading
import uuid
from contextlib import suppress
from functools import partial
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlparse

import pytest
import requests
from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.server import RequestHandler, Router
from gcp_storage_emulator.storage import Storage


class BucketHandler(RequestHandler):
    """Adds generations, conditional requests and atomic writes, which checkpoints need."""

    lock = threading.Lock()
    generation = "0"

    def serve_request(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        self.rfile = io.BytesIO(body)
        url = urlparse(self.path)
        query = dict(parse_qsl(url.query))
        bucket, _, name = url.path.partition("/b/")[2].partition("/o")
        # gcsfs races two requests and closes the connection of the slower one.
        with self.lock, suppress(ConnectionError):
            with suppress(NotFound):
                resource = self.storage.get_file_obj(bucket, query.get("name") or unquote(name[1:]))
                self.generation = resource["generation"]
            is_missing = self.generation == "0" and self.command != "POST"
            if (
                not is_missing
                and query.get("ifGenerationMatch", self.generation) != self.generation
            ):
                self.send_error(412)
            elif not is_missing and query.get("ifGenerationNotMatch") == self.generation:
                self.send_error(304)
            else:
                Router(self).handle(self.command)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve_request

    def end_headers(self):
        self.send_header("x-goog-generation", self.generation)
        super().end_headers()


def build_client_environment(address):
    """Return variables that point gcsfs, TensorStore and Orbax at `address`, anonymously."""
    return {
        "STORAGE_EMULATOR_HOST": f"http://{address}",
        "FSSPEC_GCS": '{"token": "anon"}',
        # Otherwise gcsfs queries a gRPC service for each bucket's layout.
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        # Otherwise gcsfs queries the metadata server.
        "GCSFS_NO_TELEMETRY": "true",
        "EPATH_USE_TF": "0",
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "TENSORSTORE_GCS_HTTP_URL": f"http://{address}",
        # TensorStore has no anonymous mode: without a token it tries the metadata server.
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "anonymous",
        "GCE_METADATA_ROOT": address,
        # Orbax's gRPC client has no endpoint variable. A missing file stops it from being built.
        "GOOGLE_APPLICATION_CREDENTIALS": "/no/such/credentials.json",
        "GOOGLE_API_USE_CLIENT_CERTIFICATE": "false",
        "NO_GCE_CHECK": "true",
        "no_proxy": "127.0.0.1",
        "NO_PROXY": "127.0.0.1",
    }


@pytest.fixture(scope="module")
def emulator():
    """The emulator's URL. This process and its children use it until the module ends."""
    with (
        ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(BucketHandler, Storage(use_memory_fs=True))
        ) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        address = f"127.0.0.1:{server.server_port}"
        for name, value in build_client_environment(address).items():
            patch.setenv(name, value)
        # fsspec and gcsfs read their variables on import, which may have happened already.
        import fsspec
        from gcsfs.core import GCSFileSystem

        fsspec.config.conf.setdefault("gcs", {})["token"] = "anon"
        fsspec.register_implementation("gcs", GCSFileSystem, clobber=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://{address}"
        server.shutdown()


@pytest.fixture
def bucket(emulator):
    """gs://NAME of a new, empty bucket."""
    name = f"test-{uuid.uuid4().hex}"
    requests.post(f"{emulator}/storage/v1/b", json={"name": name}).raise_for_status()
    return f"gs://{name}"
