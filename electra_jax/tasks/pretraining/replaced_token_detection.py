"""ELECTRA's objective, and its metrics on held-out text."""

import numpy as np
import optax
from jax import Array

from electra_jax.common.logging import log_warning
from electra_jax.data.masking import MaskedBatch
from electra_jax.data.pretraining_batches import PretrainingLoader
from electra_jax.models.electra import Electra, replace_masked_tokens
from electra_jax.models.layers import gather_positions
from electra_jax.models.params import Params, bind_params
from electra_jax.training.inference import BatchedInference
from electra_jax.training.step import Metrics, Objective

DISCRIMINATOR_LOSS_WEIGHT = 50.0  # Google's ELECTRA.
CHANCE_AUC, LEARNED_AUC, MAX_EVALUATIONS_AT_CHANCE = 0.52, 0.6, 8


def build_electra_objective(model: Electra) -> Objective[MaskedBatch[Array]]:
    def sum_terms(params: Params, _: Params, batch: MaskedBatch[Array]) -> tuple[Metrics, None]:
        output = bind_params(model, params)(batch, train=True)
        losses = optax.sigmoid_binary_cross_entropy(output.discriminator_logits, output.is_replaced)
        return {
            "mlm_loss": output.mlm_losses.sum(where=batch.is_masked),
            "disc_loss": losses.sum(where=batch.inputs.segment_ids > 0),
            "replaced_share": output.is_replaced.sum(),
        }, None

    def count_terms(batch: MaskedBatch[Array]) -> Metrics:
        tokens = (batch.inputs.segment_ids > 0).sum()
        return {"mlm_loss": batch.is_masked.sum(), "disc_loss": tokens, "replaced_share": tokens}

    return Objective(
        sum_terms, count_terms, {"mlm_loss": 1.0, "disc_loss": DISCRIMINATOR_LOSS_WEIGHT}
    )


class CollapseMonitor:
    """Warns when the discriminator returns to chance, or stays there for long."""

    def __init__(self) -> None:
        self._aucs: list[float] = []

    def record_auc(self, auc: float) -> None:
        self._aucs.append(auc)
        best = max(self._aucs)
        if auc < CHANCE_AUC and best > LEARNED_AUC:
            log_warning(
                f"the discriminator has collapsed (held-out AUC {auc:.2f}, from {best:.2f}). "
                "Start again with a lower --learning-rate."
            )
        elif best < CHANCE_AUC and len(self._aucs) == MAX_EVALUATIONS_AT_CHANCE:
            log_warning("the discriminator is still at chance. Try a lower --learning-rate.")


class ElectraEvaluator:
    """The `disc_*` metrics use the run's own generator. `swap_auc` uses replacements sampled from
    the unigram distribution with a fixed seed, so it is comparable between steps and runs."""

    def __init__(
        self,
        model: Electra,
        loader: PretrainingLoader,
        token_counts: np.ndarray,
        microbatch_size: int,
    ) -> None:
        def forward(params: Params, inputs: tuple[MaskedBatch[Array], Array]) -> dict[str, Array]:
            bound, (batch, unigram_ids) = bind_params(model, params), inputs
            output, input_ids = bound(batch, train=False), batch.inputs.input_ids
            unigram_inputs = replace_masked_tokens(batch, unigram_ids)
            return {
                "mlm_loss": output.mlm_losses,
                "mlm_accuracy": output.is_mlm_correct,
                "sampled_accuracy": output.sampled_ids
                == gather_positions(input_ids, batch.masked_positions),
                "logits": output.discriminator_logits,
                "is_replaced": output.is_replaced,
                "unigram_logits": bound.run_discriminator(unigram_inputs),
                "is_unigram_replaced": unigram_inputs.input_ids != input_ids,
                "is_token": batch.inputs.segment_ids > 0,
                "is_masked": batch.is_masked,
            }

        self._inference, self._loader = BatchedInference(forward, microbatch_size), loader
        self._unigram_cdf = np.cumsum(token_counts) / token_counts.sum()
        self._monitor = CollapseMonitor()

    def __call__(self, params: Params) -> dict[str, float]:
        from sklearn.metrics import precision_recall_fscore_support

        outputs = self._inference(params, len(self._loader.spans), self._get_rows)
        is_token, is_masked = outputs["is_token"], outputs["is_masked"]
        logits, is_replaced = outputs["logits"][is_token], outputs["is_replaced"][is_token]
        precision, recall, *_ = precision_recall_fscore_support(
            is_replaced, logits > 0, average="binary", zero_division=0
        )
        unigram = outputs["is_unigram_replaced"][is_token], outputs["unigram_logits"][is_token]
        scores = {
            name: outputs[name][is_masked].sum(dtype=float) / max(is_masked.sum(), 1)
            for name in ("mlm_loss", "mlm_accuracy", "sampled_accuracy")
        } | {
            "disc_loss": np.logaddexp(0, np.where(is_replaced, -logits, logits)).mean(dtype=float),
            "disc_accuracy": ((logits > 0) == is_replaced).mean(),
            "disc_precision": precision,
            "disc_recall": recall,
            "disc_auc": _compute_auc(is_replaced, logits),
            "always_original_accuracy": 1 - is_replaced.mean(),
            "swap_auc": _compute_auc(*unigram),
        }
        self._monitor.record_auc(scores["disc_auc"])
        return {name: float(value) for name, value in scores.items()}

    def _get_rows(self, row_indices: np.ndarray) -> tuple[MaskedBatch[np.ndarray], np.ndarray]:
        batch = self._loader.get_unshuffled_rows(row_indices)
        unigram_ids = np.searchsorted(self._unigram_cdf, batch.sampling_noise[..., 0])
        return batch, unigram_ids.astype(np.int32)


def _compute_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    has_both_classes = 0 < is_positive.mean() < 1
    return roc_auc_score(is_positive, np.nan_to_num(scores)) if has_both_classes else 0.5
