"""Finetuning of a transformer encoder with any head."""

import math
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from functools import lru_cache, partial
from pathlib import Path

import jax
import numpy as np

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import hash_files
from electra_jax.common.storage import StoragePath
from electra_jax.data.encoding import InputFormat
from electra_jax.data.example_batches import ExampleLoader, LabeledBatch, LengthBalancedSampler
from electra_jax.data.packing import TokenSequences
from electra_jax.data.tokenizer import Vocabulary
from electra_jax.data.word_windows import WordWindows
from electra_jax.hub.registry import ARCHITECTURES
from electra_jax.hub.sentence_pipeline import is_mean_pooled
from electra_jax.hub.source import ModelSource
from electra_jax.models import classical
from electra_jax.models.bert import WORD_EMBEDDINGS
from electra_jax.models.classifier import (
    ENCODER_PREFIXES,
    HEAD_CELLS,
    Classifier,
    HeadConfig,
    Pooling,
)
from electra_jax.models.params import (
    Params,
    bind_params,
    initialize_params,
    select_params,
)
from electra_jax.models.transformer import ComputeConfig
from electra_jax.settings.encoder import EncoderConfig
from electra_jax.settings.finetune import (
    CLASSICAL_HEADS,
    RECIPE_VERSION,
    FinetuneSettings,
)
from electra_jax.settings.finetune_recipe import DataProfile, build_finetune_recipe
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning import head_probe, saved_classifier
from electra_jax.tasks.finetuning.finetuner import (
    CLASS_WEIGHTS,
    Finetuner,
    FinetuningResult,
    build_task_objective,
)
from electra_jax.tasks.finetuning.finetuning_manifest import (
    USED_IDS,
    FinetuningManifest,
    StoredSpec,
    load_pretrained_params,
    restore_embedding_table,
)
from electra_jax.tasks.finetuning.saved_classifier import ClassifierSpec
from electra_jax.tasks.finetuning.scoring import SequenceScorer
from electra_jax.tasks.finetuning.splits import DataSplits
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import serialize_task
from electra_jax.training import devices, hosts, optimizers, parallel
from electra_jax.training.job import TrainingJob
from electra_jax.training.loop import run_training
from electra_jax.training.manifest import restore_manifest, write_manifest
from electra_jax.training.step import Objective

TABLE_SIZE_MULTIPLE = 4096
# Up to this size, a single microbatch is faster than accumulating several that fit the CPU's cache.
MAX_UNSPLIT_BATCH_TOKENS = 1152
# A run that ends at chance has usually diverged, so its one restart has a lower learning rate.
RESTART_RATE_FACTOR = 0.25
GRADIENT_TRAINING_FIELDS = (
    *("epochs", "steps", "batch_size", "learning_rate", "layer_decay", "patience"),
    *("dropout", "attention_dropout", "weight_decay", "class_weights"),
    *(field.name for field in fields(Runtime) if field.name != "precision"),
)


class EncoderFinetuner(Finetuner):
    """Trains only the embedding rows of tokens that occur in the data.

    The other rows have no gradient and embeddings have no weight decay, so the result is the same.
    A full multilingual table would make the optimizer the slowest part of a step.
    """

    max_unknown_fraction = 0.05
    load = staticmethod(saved_classifier.load_encoder_classifier)

    def __init__(
        self,
        source: ModelSource,
        data: DataSplits,
        settings: FinetuneSettings,
        runtime: Runtime,
        recipe_version: int = RECIPE_VERSION,
    ) -> None:
        super().__init__(source, data, settings, runtime, recipe_version)
        task, config, self.restarts = data.task, settings.apply_dropout(source.config), 0
        profile = DataProfile(task.name, len(data.splits["train"]), len(task.text_columns) == 2)
        uses_mean = is_mean_pooled(source) and settings.head not in HEAD_CELLS
        self.recipe = recipe = build_finetune_recipe(
            settings, config, profile, uses_mean, recipe_version
        )
        input_format = InputFormat(recipe.max_length, recipe.text_length, settings.prompt)
        pooling: Pooling = "none" if task.is_token_level else recipe.pooling
        self._set_spec(ClassifierSpec(config, settings.head, task, input_format, pooling))
        pretrained = load_pretrained_params(source, self.model, settings)
        self.initial_params = initialize_params(self.model, settings.seed, pretrained)

        self.model_hash = hash_files(source.files)
        self.vocabulary, encode = _get_cached_encoder(
            source, input_format, task.is_token_level, self.model_hash
        )
        encoded = {name: encode(tuple(split.texts)) for name, split in data.splits.items()}
        unknown_id = self.vocabulary.get_special_id("unk")
        self.coverage = self.report_coverage(encoded["train"], unknown_id, recipe.max_length)
        is_used = np.zeros(config.vocab_size, bool)
        for sequences in encoded.values():
            is_used[sequences.input_ids] = True
        # Rounded up, so that runs on similar data reuse the compiled step.
        padding_ids = np.flatnonzero(~is_used)[: -is_used.sum() % TABLE_SIZE_MULTIPLE]
        is_used[padding_ids] = True
        self.used_ids = np.flatnonzero(is_used).astype(np.int32)
        new_ids = (np.cumsum(is_used) - 1).astype(np.int32)
        self.sequences = {k: replace(v, input_ids=new_ids[v.input_ids]) for k, v in encoded.items()}

    @staticmethod
    def check_settings(
        source: ModelSource, settings: FinetuneSettings, task: Task | None = None
    ) -> None:
        head = settings.head
        classical.import_head_library(head)
        build_finetune_recipe(settings, source.config)
        if task and task.is_token_level and head != "standard":
            raise UserError(f"--head {head} reads one vector for a text, so it cannot tag words.")
        if task and task.name == "regression" and head in CLASSICAL_HEADS:
            raise UserError(f"--head {head} predicts classes. Choose a neural head for regression.")

    @staticmethod
    def list_unused_flags(settings: FinetuneSettings) -> dict[str, str]:
        if settings.head in CLASSICAL_HEADS:
            return dict.fromkeys(GRADIENT_TRAINING_FIELDS, f"with --head {settings.head}")
        if settings.as_published and settings.head == "standard":
            return {"patience": "with --as-published, which keeps the last epoch"}
        return {"pooling": f"with --head {settings.head}"} if settings.head in HEAD_CELLS else {}

    def fit(self, directory: StoragePath) -> FinetuningResult:
        if self.settings.head in CLASSICAL_HEADS:
            return self._fit_classical_head()
        stored = restore_manifest(directory, self._build_manifest())
        self.restarts, config = stored.restarts, stored.spec.config
        self._set_spec(replace(self.spec, config=config, pooling=stored.spec.pooling))
        write_manifest(directory, self._build_manifest())
        job = self.build_job()
        trained, history = run_training(job, directory, self.runtime)
        params = restore_embedding_table(self.initial_params, trained)
        recipe = asdict(self.recipe) | {
            "learning_rate": self.recipe.learning_rate * RESTART_RATE_FACTOR**self.restarts,
            "select_by": job.select_by,
            "pooling": self.spec.pooling,
            "attention_dropout": config.attention_probs_dropout_prob,
            "restarts": self.restarts,
        }
        return FinetuningResult(
            self.score_splits(trained, self.data.evaluation_names),
            partial(self.spec.write_model, params, self.vocabulary),
            recipe,
            self.coverage | history.summarize(),
        )

    def prepare_restart(self, directory: StoragePath) -> bool:
        if self.restarts or self.settings.head in CLASSICAL_HEADS:
            return False

        def delete_progress() -> None:
            for path in directory / "checkpoints", directory / "logs":
                if path.exists():
                    path.rmtree()

        hosts.run_on_primary_host(delete_progress)
        self.restarts += 1
        write_manifest(directory, self._build_manifest())
        return True

    def build_job(self) -> TrainingJob:
        settings, recipe, config, task = (
            self.settings,
            self.recipe,
            self.spec.config,
            self.data.task,
        )
        sequences, targets = self.sequences["train"], self.data.splits["train"].targets
        strata = None if settings.as_published or task.is_token_level else task.get_strata(targets)
        seed = settings.seed + 1_000_003 * self.restarts
        sampler = LengthBalancedSampler(sequences.lengths, recipe.batch_size, seed, strata)
        max_tokens = max(
            devices.get_microbatch_tokens(config.hidden_size), MAX_UNSPLIT_BATCH_TOKENS
        )
        if self.runtime.accumulation:
            device_tokens = recipe.batch_size * sequences.lengths.mean() / jax.device_count()
            max_tokens = math.ceil(device_tokens / self.runtime.accumulation)
        shape, microbatch_size = sampler.choose_row_shape(
            jax.device_count(), max_tokens, devices.get_row_length_multiple()
        )
        steps = settings.steps or recipe.epochs * sampler.steps_per_epoch
        params, loss_state = self._compact_table(), self.build_loss_state(recipe.class_weights)
        loss_targets = task.get_loss_targets(targets)
        if recipe.probe_init:
            params |= self._fit_head_probe(params, loss_targets, loss_state.get(CLASS_WEIGHTS))
        output, output_factor = self.model.output_layer, recipe.output_rate_factor
        if task.name == "regression" and not recipe.probe_init:
            # The output layer starts at the scores' mean, and learns in units of their spread.
            params[f"{output}.weight"] = params[f"{output}.weight"] * loss_targets.std()
            params[f"{output}.bias"] = np.float32([targets.mean()])
            output_factor *= float(targets.std())
        frozen = select_params(params, ENCODER_PREFIXES) if settings.freeze else {}
        peak_rate = recipe.learning_rate * RESTART_RATE_FACTOR**self.restarts

        def get_hyperparameters(step: int) -> dict[str, float]:
            factor = (
                optimizers.compute_linear_schedule(step, steps) if recipe.linear_schedule else 1
            )
            return {"rate": peak_rate * factor}

        # On a few held-out rows, an earlier epoch's lead of under one standard error is noise.
        has_margin = (
            self.data.held_out_rows is not None
            and self.recipe_version > 1
            and not settings.as_published
        )
        return TrainingJob(
            title="Finetuning",
            params={name: value for name, value in params.items() if name not in frozen},
            model_state={**frozen, **loss_state, USED_IDS: self.used_ids},
            objective=self.objective,
            optimizer=_get_cached_optimizer(
                recipe.clip,
                recipe.weight_decay,
                config.num_hidden_layers,
                recipe.layer_decay,
                output,
                output_factor,
            ),
            get_hyperparameters=get_hyperparameters,
            steps=steps,
            sharding=parallel.BatchSharding(sampler.batch_size, microbatch_size),
            get_batch=ExampleLoader(sequences, loss_targets, sampler, shape).get_batch,
            evaluate=self.validate if "valid" in self.sequences else None,
            evaluate_every=math.ceil(steps / recipe.epochs),
            select_by=self.get_selection_score(recipe.select_by),
            select_margin=0.5 / math.sqrt(len(self.data.splits["valid"])) if has_margin else 0,
            patience=recipe.patience,
            flops_per_token=config.count_flops_per_token(shape.length),
        )

    def _build_manifest(self) -> FinetuningManifest:
        name, spec = self.source.name, self.spec
        return FinetuningManifest(
            str(Path(name).resolve()) if Path(name).exists() else name,
            self.model_hash,
            StoredSpec(
                spec.config, spec.head, serialize_task(spec.task), spec.input_format, spec.pooling
            ),
            asdict(self.settings),
            self.restarts,
        )

    def _set_spec(self, spec: ClassifierSpec) -> None:
        self.spec, self.compute = spec, devices.choose_compute_config(self.runtime)
        dropout = (
            self.recipe.head_dropout if self.settings.dropout is None else self.settings.dropout
        )
        functions = _get_cached_functions(spec, self.compute, dropout, self.settings.freeze)
        self.model, self.scorer, self.objective = functions

    def _fit_head_probe(
        self, params: Params, targets: np.ndarray, class_weights: np.ndarray | None
    ) -> Params:
        sequences, rng = self.sequences["train"], np.random.default_rng(self.settings.seed)
        order = rng.permutation(len(sequences))[: head_probe.MAX_PROBE_EXAMPLES]
        count = np.searchsorted(np.cumsum(sequences.lengths[order]), head_probe.MAX_PROBE_TOKENS)
        indices = output_ids = np.sort(order[: count + 1])
        if isinstance(sequences, WordWindows):
            is_selected = np.repeat(np.isin(np.arange(len(sequences)), indices), sequences.lengths)
            output_ids = sequences.word_ids[is_selected & (sequences.word_ids >= 0)]
        log_info(f"Fitting the head on {len(indices):,} examples")
        scorer = _get_cached_feature_scorer(self.spec.config, self.spec.pooling, self.compute)
        features = scorer(
            parallel.replicate(select_params(params, ENCODER_PREFIXES)), sequences, indices
        )
        arguments = features, self.data.task, targets[output_ids], class_weights
        return head_probe.fit_head_probe(self.model, params, *arguments)

    def _compact_table(self) -> Params:
        table = self.initial_params[WORD_EMBEDDINGS][self.used_ids]
        return {**self.initial_params, WORD_EMBEDDINGS: table}

    def _fit_classical_head(self) -> FinetuningResult:
        head, data = self.settings.head, self.data
        log_info("Computing features")
        features = self.score_splits(self._compact_table(), data.splits)
        splits = {name: (features[name], split.targets) for name, split in data.splits.items()}
        log_info(f"Fitting {head}")
        options = len(data.task.labels), self.settings.as_published, self.settings.seed
        params = classical.fit_classical_head(head, splits["train"], splits.get("valid"), *options)
        compute_logits = partial(classical.compute_classical_logits, head, params)
        logits = {name: compute_logits(features[name]) for name in data.evaluation_names}
        write_model = partial(self.spec.write_model, self.initial_params | params, self.vocabulary)
        return FinetuningResult(logits, write_model, asdict(self.spec.input_format), self.coverage)


# These four are cached, so that the runs of a sweep reuse traced code and token ids.
@lru_cache(4)
def _get_cached_functions(
    spec: ClassifierSpec, compute: ComputeConfig, dropout: float | None, freeze: bool
) -> tuple[Classifier, SequenceScorer, Objective]:
    model = spec.build_model(compute, dropout)

    def forward(params: Params, frozen: Params, batch: LabeledBatch) -> tuple[jax.Array, None]:
        return bind_params(model, frozen | params)(batch.examples, train=True, freeze=freeze), None

    return (
        model,
        saved_classifier.build_encoder_scorer(model),
        build_task_objective(spec.task, forward),
    )


@lru_cache(4)
def _get_cached_feature_scorer(
    config: EncoderConfig, pooling: Pooling, compute: ComputeConfig
) -> SequenceScorer:
    modules, head = ARCHITECTURES[config.model_type].modules, HeadConfig(None, 0, pooling=pooling)
    return saved_classifier.build_encoder_scorer(Classifier(modules, config, head, compute))


@lru_cache(4)
def _get_cached_optimizer(
    max_norm: float | None,
    weight_decay: float,
    layer_count: int,
    decay: float,
    output_layer: str,
    output_factor: float,
) -> optimizers.OptimizerFactory:
    def get_multiplier(name: str) -> float:
        if name.startswith(f"{output_layer}."):
            return output_factor
        return optimizers.compute_layer_multiplier(name, layer_count, decay)

    return optimizers.build_adamw(
        weight_decay=weight_decay,
        max_norm=max_norm,
        decay_embeddings=False,
        get_rate_multiplier=get_multiplier,
    )


@lru_cache(1)
def _get_cached_encoder(
    source: ModelSource, input_format: InputFormat, is_token_level: bool, _model_hash: str
) -> tuple[Vocabulary, Callable[[tuple], TokenSequences]]:
    encode = saved_classifier.build_text_encoder(source.vocabulary, input_format, is_token_level)
    return source.vocabulary, lru_cache(4)(encode)
