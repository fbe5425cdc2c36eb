"""The pooling and post-processing that a sentence-transformers model directory describes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.storage import read_json
from electra_jax.hub.source import ModelSource

PIPELINE_FILE_PATTERNS = [
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]*_*/config.json",
    "[0-9]*_Dense/model.safetensors",
]
# The older format has a boolean for each mode. Their outputs are concatenated in this order.
POOLING_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class SentencePipeline:
    pooling_modes: tuple[str, ...] = ("mean",)
    """The default is sentence-transformers' for a model with no modules.json."""
    output_modules: tuple[tuple[str, Path], ...] = ()
    """The class name and the directory of each module after the pooling."""
    max_length: int | None = None
    lowercase: bool = False
    prompt: str = ""
    pools_prompt: bool = True
    max_size: int | None = None
    """The number of leading dimensions to keep."""


def read_sentence_pipeline(source: ModelSource) -> SentencePipeline | None:
    """Return None unless modules.json starts with a Transformer and a configured Pooling."""

    def read_config(path: Path) -> Any:
        try:
            return read_json(path) if path.exists() else {}
        except ValueError as error:
            raise UserError(f"{path} is not JSON: {error}") from None

    directory = source.directory
    modules = [
        (module["type"].rsplit(".", 1)[-1], directory / module["path"])
        for module in read_config(directory / "modules.json")
    ]
    if [name for name, _ in modules[:2]] != ["Transformer", "Pooling"]:
        return None
    if not (pooling := read_config(modules[1][1] / "config.json")):
        return None
    modes = pooling.get("pooling_mode") or [
        m for key, m in POOLING_KEYS.items() if pooling.get(key)
    ]
    transformer = read_config(directory / "sentence_bert_config.json")
    general = read_config(directory / "config_sentence_transformers.json")
    return SentencePipeline(
        (modes,) if isinstance(modes, str) else tuple(modes or ["mean"]),
        tuple(modules[2:]),
        transformer.get("max_seq_length"),
        transformer.get("do_lower_case", False),
        (general.get("prompts") or {}).get(general.get("default_prompt_name")) or "",
        pooling.get("include_prompt", True),
        general.get("truncate_dim"),
    )


def is_mean_pooled(source: ModelSource) -> bool:
    """Return whether `source` was trained to represent a text by the mean of its tokens."""
    pipeline = read_sentence_pipeline(source)
    return source.metadata.get("pooling") == "mean" or bool(
        pipeline and pipeline.pooling_modes == ("mean",)
    )
