"""Model cards, with the metadata that the Hugging Face Hub reads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from electra_jax.common.storage import write_text


def write_model_card(
    directory: Path, title: str, summary: str, sections: Mapping[str, Any], **metadata: Any
) -> None:
    """Write README.md. `metadata` has the keys of `huggingface_hub.ModelCardData`.

    Each section is JSON in a code block, so that users' text is never markup.
    """
    from huggingface_hub import ModelCardData

    front_matter = ModelCardData(tags=["electra-jax"], **metadata).to_yaml()
    parts = [f"---\n{front_matter}\n---", f"# {title}", summary]
    for heading, content in sections.items():
        text = json.dumps(msgspec.to_builtins(content, enc_hook=str), indent=2, ensure_ascii=False)
        parts += [f"## {heading}", f"```json\n{text}\n```"]
    write_text(directory / "README.md", "\n\n".join(parts) + "\n")


def build_eval_results(pipeline_tag: str, data_set: str, scores: Mapping[str, float]) -> list[Any]:
    from huggingface_hub import EvalResult

    return [
        EvalResult(pipeline_tag, data_set, data_set, name, round(value, 4))
        for name, value in scores.items()
    ]
