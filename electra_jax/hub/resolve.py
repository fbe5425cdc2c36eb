"""Resolution of a MODEL argument: a directory, a bucket path or a name on the Hub."""

import re
from functools import cache
from pathlib import Path

from electra_jax.common.errors import UserError
from electra_jax.common.storage import PathLike, download_if_remote, is_remote, parse_path
from electra_jax.hub import source
from electra_jax.hub.fastai import convert_fastai_model
from electra_jax.hub.sentence_pipeline import PIPELINE_FILE_PATTERNS
from electra_jax.hub.source import ModelSource, ModelTypeError


def find_model(model: PathLike, model_type: str | None = None) -> ModelSource:
    """Locate or download `model`. A run's directory resolves to its `model/`.

    A remote model's weights are downloaded only if its config.json is supported and, where
    `model_type` is given, of that type. Another type raises `ModelTypeError`.
    """
    name = str(model)
    if is_remote(name):
        directory = _download_from_bucket(name, model_type)
    elif not Path(name).exists() and re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        directory = _download_from_hub(name, model_type)
    else:
        directory = Path(name)
    for candidate in (directory, directory / "model"):
        if (candidate / "config.json").is_file():
            if model_type:
                ModelSource(name, candidate).require_supported(model_type)
            return ModelSource(name, candidate)
    if not any(directory.glob("*.pth")):
        raise UserError(f"{name} is not a model: no directory of that name has a config.json.")
    if model_type:
        raise ModelTypeError(f"{name} is a fastai model, not a {model_type} model.")
    return ModelSource(name, convert_fastai_model(directory, name))


def _download_from_bucket(name: str, model_type: str | None) -> Path:
    for candidate in (parse_path(name), parse_path(name) / "model"):
        if (config_file := download_if_remote(candidate / "config.json")).is_file():
            ModelSource(name, config_file.parent).require_supported(model_type)
            return download_if_remote(candidate)
    return download_if_remote(name)


@cache
def _download_from_hub(name: str, model_type: str | None) -> Path:
    directory = _download_hub_files(name, ["config.json"])
    if not (directory / "config.json").is_file():
        raise UserError(f"{name} is not a model: its Hub repository has no config.json.")
    ModelSource(name, directory).require_supported(model_type)
    patterns = [*source.SMALL_FILE_PATTERNS, *source.SAFETENSORS_PATTERNS, *PIPELINE_FILE_PATTERNS]
    directory = _download_hub_files(name, patterns)
    has_weights = any(directory.glob("model*.safetensors"))
    return directory if has_weights else _download_hub_files(name, [source.TORCH_FILE])


def _download_hub_files(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        # Of the subdirectories, only sentence-transformers' modules start with a digit.
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="[!0-9]*/*"))
    except Exception as error:  # The Hub's errors and its HTTP client's have no common base class.
        raise UserError(
            f"{name} is not a local directory, and the Hugging Face Hub did not supply it "
            f"({type(error).__name__}). Check the name and the network."
        ) from None
