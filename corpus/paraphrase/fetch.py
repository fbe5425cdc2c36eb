"""Download the Indonesian lexicons and treebanks, which the package cannot redistribute."""

import hashlib
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.request import urlopen

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import lock_output_directory
from electra_jax.common.storage import PathLike, StoragePath, write_file_atomically, write_text
from electra_jax.corpus.paraphrase.treebank import train_tagger

DEFAULT_BASE_URL = "https://raw.githubusercontent.com"
MAX_DOWNLOAD_BYTES = 16 << 20
READ_TIMEOUT_SECONDS = 60


class ResourceDirectory(NamedTuple):
    url_path: str
    file_names: tuple[str, ...]
    license: str


RESOURCE_DIRECTORIES = (
    ResourceDirectory(
        "ariefhk/tesaurus-api/419d7159de861c66fcf7d67467b7049011195f91/src/assets",
        ("dict.json",),
        "Pusat Bahasa's 2008 thesaurus, as parsed in victoriasovereigne/tesaurus. "
        "No licence is stated, so do not republish it.",
    ),
    ResourceDirectory(
        "omwn/omw-data/f75be19ec590da12a7a5665e361690b5badb7a25/wns/msa",
        ("wn-data-ind.tab",),
        "Wordnet Bahasa, by Bond, Mohamed Noor, Sapuan and others. MIT licence.",
    ),
    ResourceDirectory(
        "UniversalDependencies/UD_Indonesian-GSD/89491e4d51c15da157175c303213ae5ff6f05f9d",
        ("id_gsd-ud-dev.conllu", "id_gsd-ud-test.conllu"),
        "UD Indonesian GSD, by McDonald, Nivre, Zeman, Larasati and Alfina. CC BY-SA 4.0.",
    ),
    ResourceDirectory(
        "UniversalDependencies/UD_Indonesian-CSUI/41dd7f23be883382dd111b119fe58b563c5541ee",
        ("id_csui-ud-train.conllu", "id_csui-ud-test.conllu"),
        "UD Indonesian CSUI, by Alfina and others. CC BY-SA 4.0.",
    ),
)
URL_PATHS = {name: f"{d.url_path}/{name}" for d in RESOURCE_DIRECTORIES for name in d.file_names}
SHA256_DIGESTS = {
    "dict.json": "d374ed6ccc20bf381b0c583859bd6f18249b731a1c550e3e2ec2bd3343df1dbf",
    "wn-data-ind.tab": "aa4fffad11f83199a7a0ffe062aad65eb72216b47f3b2944b86cb806b4c1175a",
    "id_gsd-ud-dev.conllu": "56d4ab12267317d33511326da9fcd5b7eff641435c3b6365401937a33ce05e4b",
    "id_gsd-ud-test.conllu": "155171c985bc04b12aa9dfa5704fa686a9fb8182cd2d1f42c3ede828e1502e70",
    "id_csui-ud-train.conllu": "0b91a404b4d96ba7f8b21c087a225798d1671b00b3d6126eec9e0b1895a7ca24",
    "id_csui-ud-test.conllu": "93800d74e254437e0219240770cdc18f99003f2993b7dae717358b524c8f474d",
}


def fetch_resources(out: PathLike, mirror: str | None = None) -> dict[str, Any]:
    """Download Indonesian lexicons and treebanks, and train a tagger on the non-test treebanks.

    Args:
        out: Output directory.
        mirror: Base URL that serves the same paths as raw.githubusercontent.com.

    Returns:
        The `licences`, the paths of the `lexicons` and the `tagger`, and its `accuracy`.

    Raises:
        UserError: A download fails or has the wrong checksum, or `out` holds another run.
    """
    base_url = (mirror or DEFAULT_BASE_URL).rstrip("/")
    licenses = [f"{', '.join(d.file_names)}: {d.license}" for d in RESOURCE_DIRECTORIES]
    output_names = [*URL_PATHS, "LICENCES.txt", "tagger.crfsuite"]
    with lock_output_directory(out, "corpus fetch", {}, {}, output_names) as directory:
        files = [directory / name for name in URL_PATHS]
        for file in files:
            if not file.exists():
                _download_file(f"{base_url}/{URL_PATHS[file.name]}", file)
        write_text(directory / "LICENCES.txt", "\n".join(licenses) + "\n")
        treebanks = [file for file in files if file.suffix == ".conllu"]
        test_files = [file for file in treebanks if "-test" in file.name]
        train_files = [file for file in treebanks if file not in test_files]
        return {
            "licences": licenses,
            "lexicons": [str(file) for file in files if file not in treebanks],
            "tagger": str(directory / "tagger.crfsuite"),
            "accuracy": train_tagger(train_files, directory / "tagger.crfsuite", test_files),
        }


def _download_file(url: str, file: StoragePath) -> None:
    log_info(f"Downloading {url}")
    hint = "Run the command again, or pass --mirror."
    try:
        with urlopen(url, timeout=READ_TIMEOUT_SECONDS) as response:
            content = response.read(MAX_DOWNLOAD_BYTES)
    except (OSError, ValueError, HTTPException) as error:
        raise UserError(f"{url} cannot be downloaded: {error}. {hint}") from None
    if hashlib.sha256(content).hexdigest() != SHA256_DIGESTS[file.name]:
        raise UserError(f"{url} does not have the expected SHA-256, so it was discarded. {hint}")
    with write_file_atomically(file) as temporary_path:
        temporary_path.write_bytes(content)
