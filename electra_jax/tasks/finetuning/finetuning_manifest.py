"""What a finetuning run stores, so that any of its checkpoints can become a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import hash_files
from electra_jax.data.encoding import InputFormat
from electra_jax.hub.model_card import write_model_card
from electra_jax.hub.resolve import find_model
from electra_jax.hub.source import ModelSource
from electra_jax.models.bert import WORD_EMBEDDINGS
from electra_jax.models.classifier import ENCODER_PREFIXES, Classifier, Pooling
from electra_jax.models.params import (
    Params,
    get_param_shapes,
    initialize_params,
    select_params,
)
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.finetune import (
    FinetuneSettings,
)
from electra_jax.tasks.finetuning.saved_classifier import ClassifierSpec
from electra_jax.tasks.finetuning.task_registry import deserialize_task
from electra_jax.training.checkpoints import Checkpoint

USED_IDS = "used_rows"


class StoredSpec(msgspec.Struct, rename={"config": "sizes", "input_format": "form"}):
    config: EncoderConfig
    head: str
    task: dict[str, Any]
    input_format: InputFormat
    pooling: Pooling = "cls"


@dataclass(frozen=True)
class FinetuningManifest:
    model: str
    model_fingerprint: str
    spec: StoredSpec
    settings: dict[str, Any]
    restarts: int = 0

    def write_model(self, checkpoint: Checkpoint, directory: Path) -> None:
        """A checkpoint lacks the embedding rows that were not trained, so it needs MODEL again."""
        source, stored, settings = (
            find_model(self.model),
            self.spec,
            FinetuneSettings(**self.settings),
        )
        if hash_files(source.files) != self.model_fingerprint:
            raise UserError(f"{source.name} has changed since this run started from it.")
        task = deserialize_task(stored.task)
        spec = ClassifierSpec(stored.config, stored.head, task, stored.input_format, stored.pooling)
        model = spec.build_model(ComputeConfig())
        initial = initialize_params(
            model, settings.seed, load_pretrained_params(source, model, settings)
        )
        params = restore_embedding_table(initial, checkpoint.variables)
        spec.write_model(params, source.vocabulary, directory)
        summary = f"Exported at step {checkpoint.step}."
        write_model_card(
            directory,
            "Finetuned encoder",
            summary,
            {"Recipe": self.settings},
            language=settings.language or source.metadata.get("language"),
            base_model=source.hub_name,
            pipeline_tag=task.pipeline_tag,
            library_name="transformers" if stored.head == "standard" else None,
        )


def load_pretrained_params(
    source: ModelSource, model: Classifier, settings: FinetuneSettings
) -> Params:
    optional = source.architecture.pretrained_head_prefixes
    shapes = select_params(get_param_shapes(model), ENCODER_PREFIXES + optional)
    return {} if settings.random_init else source.load_params(shapes, optional)


def restore_embedding_table(initial: Params, trained: Params) -> Params:
    table, used_ids = initial[WORD_EMBEDDINGS].copy(), trained[USED_IDS]
    table[used_ids] = trained[WORD_EMBEDDINGS]
    return {name: trained[name] for name in initial} | {WORD_EMBEDDINGS: table}
