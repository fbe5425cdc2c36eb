"""A corpus tokenized once into flat files, which training reads through memory maps."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from electra_jax.common.errors import UserError
from electra_jax.common.prefetch import prefetch_map
from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import PathLike, read_json, write_directory_atomically, write_json
from electra_jax.corpus.files.articles import Article
from electra_jax.corpus.line_encoding import LineEncoder

FORMAT = 1
INDEX_FILE = "cache.json"
CHARACTERS_PER_BLOCK = 1 << 20
HELD_OUT_FRACTION = 0.03
MAX_HELD_OUT_TOKENS = 100_000

Paragraphs = tuple[str, ...]


class TokenCache:
    """`line_bounds` divides `tokens` into lines, and `document_bounds` those into documents."""

    def __init__(self, directory: Path) -> None:
        index = read_json(directory / INDEX_FILE)
        check_format(index["format"], FORMAT, directory)
        arrays = {
            name: np.asarray(np.memmap(directory / f"{name}.bin", dtype, "r"))
            for name, dtype in index["arrays"].items()
        }
        self.tokens = arrays["tokens"]
        self.line_bounds = arrays["line_bounds"]
        self.document_bounds = arrays["document_bounds"]
        self.document_hashes = arrays["document_hashes"]
        self.token_counts = arrays["token_counts"]

    def split_documents(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and the held-out document indices, with duplicates on one side."""
        hashes = self.document_hashes
        order = np.argsort(hashes)
        sizes = np.diff(self.line_bounds[self.document_bounds])[order]
        target_token_count = min(HELD_OUT_FRACTION * len(self.tokens), MAX_HELD_OUT_TOKENS)
        last = order[np.searchsorted(np.cumsum(sizes), target_token_count)]
        held_out = (hashes <= hashes[last]) & (hashes < hashes.max())
        if not held_out.any():
            raise UserError(
                "The text is one document, so none can be held out. "
                "Add text, or put a blank line between documents."
            )
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def write_token_cache(articles: Iterable[Article], tokenizer: Tokenizer, path: PathLike) -> None:
    vocab_size = tokenizer.get_vocab_size()
    dtypes = {
        "tokens": "<u2" if vocab_size <= 1 << 16 else "<u4",
        "line_bounds": "<i8",
        "document_bounds": "<i8",
        "document_hashes": "<u8",
        "token_counts": "<i8",
    }
    encoder = LineEncoder(tokenizer)

    def encode_block(
        documents: list[Paragraphs],
    ) -> tuple[list[Paragraphs], np.ndarray, np.ndarray]:
        return documents, *encoder(list(chain.from_iterable(documents)))

    with (
        write_directory_atomically(path, commit_file=INDEX_FILE) as temporary,
        ExitStack() as stack,
    ):
        files = {
            name: stack.enter_context((temporary / f"{name}.bin").open("wb")) for name in dtypes
        }

        def append_array(name: str, values: object) -> None:
            files[name].write(np.asarray(values, dtypes[name]).tobytes())

        append_array("line_bounds", [0])
        append_array("document_bounds", [0])
        counts = np.zeros(vocab_size, np.int64)
        line_count = 0
        # The tokenizer releases the GIL, so reading and writing overlap with it.
        blocks = prefetch_map(encode_block, _group_into_blocks(articles), threads=2)
        for documents, tokens, lengths in blocks:
            append_array("tokens", tokens)
            append_array("line_bounds", counts.sum() + np.cumsum(lengths))
            append_array("document_bounds", line_count + np.cumsum([len(d) for d in documents]))
            append_array("document_hashes", [_hash_document(document) for document in documents])
            counts += np.bincount(tokens, minlength=vocab_size)
            line_count += len(lengths)
        if not counts.any():
            raise UserError("There is no text to pretrain on.")
        append_array("token_counts", counts)
        write_json(temporary / INDEX_FILE, {"format": FORMAT, "arrays": dtypes})


def _group_into_blocks(articles: Iterable[Article]) -> Iterator[list[Paragraphs]]:
    block: list[Paragraphs] = []
    character_count = 0
    for article in articles:
        block.append(article.paragraphs)
        character_count += sum(map(len, article.paragraphs))
        if character_count >= CHARACTERS_PER_BLOCK:
            yield block
            block, character_count = [], 0
    if block:
        yield block


def _hash_document(document: Paragraphs) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(document).encode(), digest_size=8).digest())
