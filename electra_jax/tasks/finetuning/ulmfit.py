"""ULMFiT's two finetuning stages: the language model, and then the classifier."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache, partial

import jax
import numpy as np

from electra_jax.common.errors import UserError
from electra_jax.common.storage import StoragePath, download_if_remote, write_directory_atomically
from electra_jax.data.encoding import InputFormat, Texts
from electra_jax.data.example_batches import (
    ExampleLoader,
    LabeledBatch,
    LengthBalancedSampler,
    RowShape,
)
from electra_jax.data.fastai_tokens import UNK
from electra_jax.data.packing import HostBatch, pack_best_fit
from electra_jax.data.rng_keys import derive_step_key
from electra_jax.data.streams import StreamLoader
from electra_jax.data.word_vocabulary import WordVocabulary
from electra_jax.hub.source import ModelSource
from electra_jax.hub.ulmfit import UlmfitModel
from electra_jax.models.awd_lstm import DECODER_BIAS, LanguageModel
from electra_jax.models.params import Params, bind_params, initialize_params
from electra_jax.models.pooling_classifier import (
    PoolingClassifier,
    rescale_output,
    update_batch_stats,
)
from electra_jax.models.transformer import ComputeConfig
from electra_jax.ops.matmul import CPU_VECTOR_SIZE
from electra_jax.ops.platform import is_cpu_target
from electra_jax.settings import ulmfit
from electra_jax.settings.finetune import RECIPE_VERSION, FinetuneSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.finetuner import (
    CLASS_WEIGHTS,
    Finetuner,
    FinetuningResult,
    build_task_objective,
)
from electra_jax.tasks.finetuning.scoring import SequenceScorer
from electra_jax.tasks.finetuning.splits import DataSplits
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import get_task_metadata
from electra_jax.tasks.pretraining import language_model
from electra_jax.training import devices, hosts, parallel
from electra_jax.training.job import TrainingJob
from electra_jax.training.loop import run_training
from electra_jax.training.one_cycle import OneCycleSchedule, build_grouped_adam
from electra_jax.training.step import Objective

LANGUAGE_MODEL_DIRECTORY = "language_model"
# The cost of reading the recurrent weights at each time step, in rows.
TIME_STEP_OVERHEAD_ROWS = 3
# An LSTM is fastest on many rows at once.
CPU_INFERENCE_TOKENS, ACCELERATOR_INFERENCE_TOKENS = 4096, 32_768


class UlmfitFinetuner(Finetuner):
    """Neither the vocabulary nor the language model sees a validation or test row."""

    output_names, max_unknown_fraction = (LANGUAGE_MODEL_DIRECTORY,), 0.25

    def __init__(
        self,
        source: ModelSource,
        data: DataSplits,
        settings: FinetuneSettings,
        runtime: Runtime,
        recipe_version: int = RECIPE_VERSION,
    ) -> None:
        super().__init__(source, data, settings, runtime, recipe_version)
        pretrained = UlmfitModel.load(source)
        self.recipe = ulmfit.build_classifier_recipe(settings, pretrained.config.hidden_size <= 256)
        self.input_format = InputFormat(
            self.recipe.max_length, settings.text_length, settings.prompt
        )
        self.texts = list(dict.fromkeys(t for pair in data.splits["train"].texts for t in pair))
        # fastai keeps only the words of the training texts. By default, no pretrained word is lost.
        vocabulary = WordVocabulary() if settings.as_published else pretrained.vocabulary
        vocabulary = vocabulary.add_frequent_words(self.texts, ulmfit.MAX_VOCAB_SIZE)
        initial = pretrained.replace_vocabulary(vocabulary)
        self.initial = replace(initial, params={}) if settings.random_init else initial
        encode = partial(vocabulary.encode, input_format=self.input_format)
        self.sequences = {name: encode(split.texts) for name, split in data.splits.items()}
        dtype = devices.choose_compute_config(runtime).dtype
        functions = _get_cached_functions(initial.config, data.task, self.recipe.dropouts, dtype)
        self.model, self.objective, self.scorer = functions

    @staticmethod
    def check_settings(
        source: ModelSource, settings: FinetuneSettings, task: Task | None = None
    ) -> None:
        ulmfit.build_classifier_recipe(settings)
        if task and task.is_token_level:
            raise UserError(f"Tagging needs a transformer, but {source.name} is a ULMFiT model.")

    @staticmethod
    def list_unused_flags(settings: FinetuneSettings) -> dict[str, str]:
        return dict.fromkeys(("attention_dropout", "pooling", "remat"), "on a ULMFiT model")

    @staticmethod
    def load(
        source: ModelSource, task: Task, compute: ComputeConfig
    ) -> Callable[[Texts], np.ndarray]:
        saved, input_format = UlmfitModel.load(source), InputFormat(**source.metadata["form"])
        model = PoolingClassifier(
            saved.config, len(task.labels), ulmfit.DropoutRates(), compute.dtype
        )
        scorer, replicated = _build_scorer(model), parallel.replicate(saved.params)
        return lambda texts: scorer(replicated, saved.vocabulary.encode(texts, input_format))

    def fit(self, directory: StoragePath) -> FinetuningResult:
        model, recipe, task = self.initial, self.recipe, self.data.task
        unknown_id = model.vocabulary.ids[UNK]
        coverage = self.report_coverage(self.sequences["train"], unknown_id, recipe.max_length)
        if recipe.language_model:
            model = self._fit_language_model(
                recipe.language_model, directory / LANGUAGE_MODEL_DIRECTORY
            )
        params, history = run_training(self.build_job(model.params), directory, self.runtime)
        params.pop(CLASS_WEIGHTS, None)
        if scale := self._get_target_scale():
            params = rescale_output(params, *scale)
        metadata = {**get_task_metadata(task), "form": asdict(self.input_format)}
        return FinetuningResult(
            self.score_splits(params, self.data.evaluation_names),
            lambda path: replace(model, params=params).save(path, task.hf_config, **metadata),
            {**asdict(recipe), "epochs": round(recipe.epochs)},
            coverage | history.summarize(),
        )

    def build_job(self, encoder_params: Params) -> TrainingJob:
        settings, recipe, layer_count = self.settings, self.recipe, self.initial.config.num_layers
        sequences, epochs = self.sequences["train"], round(recipe.epochs)
        sampler = LengthBalancedSampler(sequences.lengths, recipe.batch_size, settings.seed)
        steps = settings.steps or epochs * sampler.steps_per_epoch
        shape, row_count = _choose_row_shape(sampler, steps)
        targets = self.data.task.get_loss_targets(self.data.splits["train"].targets)
        if scale := self._get_target_scale():
            targets, loss_state = (targets - scale[0]) / scale[1], {}
        else:
            loss_state = self.build_loss_state(settings.class_weights or "none")
        loader = ExampleLoader(sequences, targets, sampler, shape)
        schedule = OneCycleSchedule(recipe.stages, steps, recipe.learning_rate, layer_count + 2)

        def get_batch(step: int, row_indices: np.ndarray) -> HostBatch:
            batch = loader.get_batch(step, row_indices)
            first_trainable_layer = np.int32(layer_count + 2 - schedule(step)["unfrozen"])
            scalars = derive_step_key(settings.seed, step), np.asarray(first_trainable_layer)
            step_values = tuple(np.repeat(value, len(row_indices)) for value in scalars)
            return batch._replace(arrays=batch.arrays._replace(step_values=step_values))

        # BatchNorm sees one microbatch at a time, so a batch is split only by --accumulation.
        microbatch_count = jax.device_count() * (self.runtime.accumulation or 1)
        has_validation = "valid" in self.sequences
        return TrainingJob(
            title="Training the classifier",
            params=initialize_params(self.model, settings.seed, encoder_params),
            model_state=self.model.initialize_batch_stats() | loss_state,
            objective=self.objective,
            optimizer=build_grouped_adam(
                layer_count, layer_count + 1, recipe.layer_decay, recipe.weight_decay, recipe.clip
            ),
            get_hyperparameters=schedule,
            steps=steps,
            sharding=parallel.BatchSharding(row_count, math.ceil(row_count / microbatch_count)),
            get_batch=get_batch,
            evaluate=self.validate if has_validation else None,
            evaluate_every=math.ceil(steps / epochs),
            select_by=self.get_selection_score(recipe.select_by),
            patience=recipe.patience,
        )

    def validate(self, replicated: Params) -> dict[str, float]:
        mean, deviation = self._get_target_scale() or (0.0, 1.0)
        logits = mean + deviation * self.scorer(replicated, self.sequences["valid"])
        return self.data.task.compute_scores(logits, self.data.splits["valid"].targets)

    def _get_target_scale(self) -> tuple[float, float] | None:
        """Return the mean and standard deviation by which regression targets are standardized."""
        targets = self.data.splits["train"].targets
        is_regression = self.data.task.name == "regression"
        return (float(targets.mean()), float(targets.std())) if is_regression else None

    def _fit_language_model(
        self, recipe: ulmfit.LanguageModelRecipe, directory: StoragePath
    ) -> UlmfitModel:
        path = directory / "model"
        if hosts.run_on_primary_host((path / "config.json").exists):
            return UlmfitModel.load(ModelSource(str(path), download_if_remote(path)))
        initial, settings, texts = self.initial, self.settings, self.sequences["train"]
        if not settings.as_published:
            # A text that occurs in many pairs is used once.
            single_texts = [(text,) for text in self.texts]
            texts = initial.vocabulary.encode(single_texts, InputFormat(np.iinfo(np.int32).max))
        corpus = texts.input_ids, texts.starts, texts.lengths
        loader = StreamLoader(*corpus, recipe.batch_size, recipe.window, settings.seed)
        steps = round(sum(stage.epochs for stage in recipe.stages) * loader.steps_per_epoch)
        steps = min(steps, settings.steps or steps)
        # An encoder that was saved alone has no decoder bias.
        counts = np.bincount(texts.input_ids, minlength=len(initial.vocabulary))
        loaded = {DECODER_BIAS: language_model.compute_unigram_log_probabilities(counts)}
        model = LanguageModel(initial.config, recipe.dropouts)
        params = initialize_params(model, settings.seed, loaded | initial.params)
        job = language_model.build_language_model_job(
            initial.config, params, loader, recipe, steps, self.runtime, self.recipe.layer_decay
        )
        trained = run_training(job, directory, self.runtime).params
        finetuned = replace(initial, params={name: trained[name] for name in params})

        def save_model() -> None:
            with write_directory_atomically(path) as temporary_path:
                finetuned.save(temporary_path)

        hosts.run_on_primary_host(save_model)
        return finetuned


def _build_scorer(model: PoolingClassifier) -> SequenceScorer:
    tokens = CPU_INFERENCE_TOKENS if is_cpu_target() else ACCELERATOR_INFERENCE_TOKENS
    return SequenceScorer(lambda params, batch: bind_params(model, params)(batch, params), tokens)


@lru_cache(4)
def _get_cached_functions(
    config: ulmfit.LstmConfig, task: Task, rates: ulmfit.DropoutRates, dtype: type
) -> tuple[PoolingClassifier, Objective, SequenceScorer]:
    """Cached, so that the runs of a sweep reuse compiled code."""
    model = PoolingClassifier(config, len(task.labels), rates, dtype)

    def forward(params: Params, _: Params, batch: LabeledBatch) -> tuple[jax.Array, Params]:
        return bind_params(model, params).compute_training_logits(
            batch, parallel.sum_across_devices
        )

    return model, build_task_objective(task, forward, update_batch_stats), _build_scorer(model)


def _choose_row_shape(sampler: LengthBalancedSampler, steps: int) -> tuple[RowShape, int]:
    """Return the row shape with the lowest estimated cost, and the maximum rows in any step."""

    def count_rows(length: int, steps: int) -> tuple[RowShape, int]:
        slot_count = min(sampler.batch_size, math.ceil(2 * length / sampler.lengths.mean()))
        batches = (sampler.lengths[sampler.get_indices(step)] for step in range(steps))
        row_count = max(len(pack_best_fit(lengths, length, slot_count)) for lengths in batches)
        return RowShape(length, slot_count), row_count

    def estimate_cost(length: int) -> float:
        _, rows = count_rows(length, min(steps, 32))
        return length * (rows + TIME_STEP_OVERHEAD_ROWS * (1 if rows % CPU_VECTOR_SIZE else 0.5))

    min_length = 8 * math.ceil(sampler.lengths.max() / 8)
    return count_rows(min(range(min_length, 2 * min_length, 8), key=estimate_cost), steps)
