"""Saving and loading of a finetuned transformer."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from electra_jax.data.encoding import ExampleEncoder, InputFormat, Texts
from electra_jax.data.packing import TokenSequences
from electra_jax.data.tokenizer import Vocabulary
from electra_jax.data.word_windows import WordEncoder
from electra_jax.hub.export import write_encoder, write_tensors
from electra_jax.hub.registry import ARCHITECTURES
from electra_jax.hub.source import ModelSource
from electra_jax.models.classical import compute_classical_logits
from electra_jax.models.classifier import ENCODER_PREFIXES, Classifier, HeadConfig, Pooling
from electra_jax.models.params import Params, bind_params, get_param_shapes, select_params
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.finetune import CLASSICAL_HEADS
from electra_jax.tasks.finetuning.scoring import SequenceScorer
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import get_task_metadata
from electra_jax.training import devices, parallel

HEAD_FILE = "head.safetensors"
# transformers initializes a missing head randomly, but raises an error for one of another shape.
UNLOADABLE_HEAD = {"head.output.bias": np.zeros(0, np.float32)}


@dataclass(frozen=True)
class ClassifierSpec:
    """A classifier without its parameters and tokenizer."""

    config: EncoderConfig
    head: str
    task: Task
    input_format: InputFormat
    pooling: Pooling = "cls"

    def build_model(self, compute: ComputeConfig, head_dropout: float | None = None) -> Classifier:
        head = HeadConfig(
            self.head, len(self.task.labels), self.task.is_binary, head_dropout, self.pooling
        )
        return Classifier(ARCHITECTURES[self.config.model_type].modules, self.config, head, compute)

    def write_model(self, params: Params, vocabulary: Vocabulary, directory: Path) -> None:
        """The standard head is transformers' own. Any other is written to `HEAD_FILE`."""
        if self.head != "standard":
            encoder = select_params(params, ENCODER_PREFIXES)
            write_tensors(directory / HEAD_FILE, {k: params[k] for k in params if k not in encoder})
            params = encoder | UNLOADABLE_HEAD
        task, config = self.task, self.config
        metadata = {"head": self.head, "pooling": self.pooling, **get_task_metadata(task)}
        metadata |= asdict(self.input_format)
        build_layer = ARCHITECTURES[config.model_type].modules.build_mean_pooling_layer
        if self.head == "standard" and self.pooling == "mean" and build_layer:
            prefix = f"encoder.layers.{config.num_hidden_layers}"
            params = params | {f"{prefix}.{k}": value for k, value in build_layer(config).items()}
            config, metadata["has_pooling_layer"] = config.add_layers(1), True
        suffix = "ForTokenClassification" if task.is_token_level else "ForSequenceClassification"
        write_encoder(directory, config, suffix, params, vocabulary, metadata, task.hf_config)


def build_text_encoder(
    vocabulary: Vocabulary, input_format: InputFormat, is_token_level: bool
) -> Callable[[Texts], TokenSequences]:
    if is_token_level:
        return WordEncoder(vocabulary, input_format.max_length)
    return ExampleEncoder(vocabulary, input_format)


def build_encoder_scorer(model: Classifier) -> SequenceScorer:
    token_count = devices.get_microbatch_tokens(model.encoder.config.hidden_size)
    return SequenceScorer(lambda params, batch: bind_params(model, params)(batch), token_count)


def load_encoder_classifier(
    source: ModelSource, task: Task, compute: ComputeConfig
) -> Callable[[Texts], np.ndarray]:
    metadata, head = source.metadata, source.metadata.get("head", "standard")
    max_length = metadata.get("max_length", source.config.max_length)
    input_format = InputFormat(max_length, metadata.get("text_length"), metadata.get("prompt"))
    pooling: Pooling = "none" if task.is_token_level else metadata.get("pooling", "cls")
    model = ClassifierSpec(source.config, head, task, input_format, pooling).build_model(compute)
    head_params = {} if head == "standard" else load_file(source.directory / HEAD_FILE)
    shapes = {k: shape for k, shape in get_param_shapes(model).items() if k not in head_params}
    params, is_classical = source.load_params(shapes), head in CLASSICAL_HEADS
    replicated = parallel.replicate(params if is_classical else params | head_params)
    encode = build_text_encoder(source.vocabulary, input_format, task.is_token_level)
    scorer = build_encoder_scorer(model)

    def compute_logits(texts: Texts) -> np.ndarray:
        outputs = scorer(replicated, encode(texts))
        return compute_classical_logits(head, head_params, outputs) if is_classical else outputs

    return compute_logits
