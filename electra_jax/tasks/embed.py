"""The `embed` command: sentence vectors that equal those of sentence-transformers."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import batched, chain
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax import Array
from safetensors.numpy import load_file

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import InputPaths, lock_output_file
from electra_jax.common.storage import (
    PathLike,
    download_if_remote,
    parse_path,
    read_json,
    write_file_atomically,
)
from electra_jax.corpus.files.column_selection import choose_text_columns, quote_names
from electra_jax.corpus.files.in_memory import Data, open_as_file
from electra_jax.corpus.files.tables import stream_table
from electra_jax.data.encoding import ExampleEncoder, InputFormat
from electra_jax.data.example_batches import ExampleBatch
from electra_jax.hub.resolve import find_model
from electra_jax.hub.sentence_pipeline import (
    PIPELINE_FILE_PATTERNS,
    POOLING_KEYS,
    SentencePipeline,
    read_sentence_pipeline,
)
from electra_jax.hub.source import ModelSource
from electra_jax.models.classifier import Classifier, HeadConfig
from electra_jax.models.layers import gather_positions
from electra_jax.models.params import Params, bind_params, get_param_shapes
from electra_jax.ops.pooling import pool_max, pool_sum
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.scoring import SequenceScorer
from electra_jax.training import devices, hosts, parallel

TEXTS_PER_BLOCK = 4096
ACTIVATIONS: dict[str, Callable] = {
    "Tanh": np.tanh,
    "Identity": np.asarray,
    "ReLU": lambda x: np.maximum(x, 0),
}


def embed(
    model: PathLike,
    file: Data | Sequence[str],
    out: PathLike | None = None,
    text_column: str | None = None,
    runtime: Runtime | None = None,
    *,
    overwrite: bool = False,
) -> np.ndarray:
    """Compute one vector for each text, in input order, with the model's own pooling.

    Args:
        model: A model directory, or a name on the Hub. Without a pooling config, it is mean-pooled.
        file: A path, an in-memory table, or a list of strings.
        out: A .npy file to write. Default: write nothing.
        text_column: The column that holds the text, where a table has several.
        runtime: Its `precision` sets the activation dtype.
        overwrite: Replace an `out` that came from other inputs.

    Returns:
        A float32 array of shape [texts, size]. With `out`, it is a memory map of that file.

    Raises:
        UserError: An input is invalid, or `out` exists and came from other inputs.
    """
    if out and parse_path(out).suffix != ".npy":
        raise UserError(f"--out must be a .npy file, not {out}.")
    devices.initialize_devices()
    source = find_model(model)
    if isinstance(file, Iterable) and not (isinstance(file, str) or _is_table(file)):
        items = list(file)
        file = {"text": items} if all(isinstance(item, str) for item in items) else items
    with ExitStack() as stack:
        path = stack.enter_context(open_as_file(file, "input"))
        blocks = _read_text_blocks(path, text_column)
        # An invalid column or model is refused before `overwrite` deletes `out`.
        blocks = chain([next(blocks)], blocks)
        vectors = map(_load_embedder(source, runtime), blocks)
        if not out:
            return np.concatenate(list(vectors))
        pipeline_files = [
            p for pattern in PIPELINE_FILE_PATTERNS for p in source.directory.glob(pattern)
        ]
        inputs: InputPaths = {"MODEL": [*source.files, *sorted(pipeline_files)], "FILE": [path]}
        lock = lock_output_file(out, "embed", {"text_column": text_column}, inputs, overwrite)
        stack.enter_context(hosts.enter_on_primary_host(lock))
        if hosts.run_on_primary_host(parse_path(out).exists):
            log_info(f"{out} is already finished.")
        elif hosts.is_primary_host():
            _write_vectors(out, vectors)
        else:
            deque(vectors, maxlen=0)
        hosts.wait_for_hosts()
    return np.load(download_if_remote(out), mmap_mode="r")


def _is_table(data: object) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns") or hasattr(data, "features")


def _read_text_blocks(path: PathLike, column: str | None) -> Iterator[Sequence[str]]:
    columns: tuple[str, ...] = ()
    for table in stream_table(path, keep_empty_rows=True, is_tagging=False):
        columns = columns or choose_text_columns(table, column or ())
        if len(columns) > 1:
            raise UserError(f"{path} has {quote_names(columns)}. Select one with --text-column.")
        yield from batched(table.cells[columns[0]], TEXTS_PER_BLOCK)


def _write_vectors(out: PathLike, blocks: Iterator[np.ndarray]) -> None:
    """Stream `blocks` to a .npy file. NumPy pads its header so that the row count can grow."""
    with write_file_atomically(out) as temporary_path, temporary_path.open("wb") as stream:
        row_count = 0
        for block in blocks:
            header = np.lib.format.header_data_from_array_1_0(block := np.ascontiguousarray(block))
            row_count += len(block)
            stream.seek(0)
            np.lib.format.write_array_header_1_0(
                stream, header | {"shape": (row_count, block.shape[1])}
            )
            stream.seek(0, os.SEEK_END)
            stream.write(block.tobytes())
            log_info(f"Embedded {row_count:,} texts")


def _load_embedder(
    source: ModelSource, runtime: Runtime | None
) -> Callable[[Sequence[str]], np.ndarray]:
    pipeline = read_sentence_pipeline(source)
    if pipeline is None and (source.directory / "modules.json").exists():
        raise UserError(
            f"The modules.json of {source.name} does not start with a Transformer and a Pooling "
            "module that has its config.json. Any other layout is unsupported."
        )
    pipeline = pipeline or SentencePipeline()
    if unknown := set(pipeline.pooling_modes) - set(POOLING_KEYS.values()):
        raise UserError(f"{source.name} has the unsupported pooling mode {min(unknown)!r}.")
    if pipeline.prompt and not pipeline.pools_prompt:
        raise UserError(
            f"{source.name} excludes a default prompt from pooling, which is unsupported."
        )
    config = source.architecture.parse_hf_config(source.hf_config, source.name)
    compute = devices.choose_compute_config(runtime or Runtime())
    encoder = Classifier(
        source.architecture.modules, config, HeadConfig(None, 0, pooling="none"), compute
    )
    output_modules = [_load_output_module(source, *module) for module in pipeline.output_modules]
    params = parallel.replicate(source.load_params(get_param_shapes(encoder)))
    tokenizer_config = source.directory / "tokenizer_config.json"
    tokenizer_limit = (
        read_json(tokenizer_config).get("model_max_length") if tokenizer_config.exists() else None
    )
    max_length = int(
        min(pipeline.max_length or tokenizer_limit or config.max_length, config.max_length)
    )
    encode = ExampleEncoder(source.vocabulary, InputFormat(max_length))

    def forward(params: Params, batch: ExampleBatch[Array]) -> Array:
        x = bind_params(encoder, params)(batch)
        return jnp.concatenate([_pool(mode, x, batch) for mode in pipeline.pooling_modes], -1)

    scorer = SequenceScorer(forward, devices.get_microbatch_tokens(config.hidden_size))

    def embed_texts(texts: Sequence[str]) -> np.ndarray:
        texts = [pipeline.prompt + text for text in texts]
        vectors = scorer(params, encode([(t.lower() if pipeline.lowercase else t,) for t in texts]))
        for apply_module in output_modules:
            vectors = apply_module(vectors)
        return vectors[:, : pipeline.max_size]

    return embed_texts


def _pool(mode: str, x: Array, batch: ExampleBatch[Array]) -> Array:
    segment_ids, slot_count = batch.inputs.segment_ids, batch.starts.shape[1]
    if mode in ("cls", "lasttoken"):
        return gather_positions(x, batch.starts if mode == "cls" else batch.ends)
    if mode == "max":
        return pool_max(x, segment_ids, slot_count)
    if mode == "weightedmean":
        x *= batch.inputs.position_ids[..., None] + 1
    sums, n = pool_sum(x, segment_ids, slot_count)
    divisors = {"mean": n, "mean_sqrt_len_tokens": jnp.sqrt(n), "weightedmean": n * (n + 1) / 2}
    return sums / divisors[mode]


def _load_output_module(
    source: ModelSource, name: str, directory: Path
) -> Callable[[np.ndarray], np.ndarray]:
    if name == "Normalize":
        return lambda x: x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
    if name == "Dense" and (directory / "model.safetensors").exists():
        config = read_json(directory / "config.json")
        activation = config["activation_function"].rsplit(".")[-1]
        tensors = {k: np.float32(v) for k, v in load_file(directory / "model.safetensors").items()}
        if activation in ACTIVATIONS and tensors.keys() <= {"linear.weight", "linear.bias"}:
            weight, bias = tensors["linear.weight"], tensors.get("linear.bias", 0)
            has_residual = config.get("use_residual")
            return lambda x: (
                ACTIVATIONS[activation](x @ weight.T + bias) + (x if has_residual else 0)
            )
    raise UserError(f"{source.name} has a {name} module, {directory.name}, that is unsupported.")
