"""The `Finetuner` for each `model_type`."""

from electra_jax.hub.source import ULMFIT_TYPE
from electra_jax.tasks.finetuning.encoder import EncoderFinetuner
from electra_jax.tasks.finetuning.finetuner import Finetuner
from electra_jax.tasks.finetuning.ulmfit import UlmfitFinetuner


def get_finetuner_class(model_type: str | None) -> type[Finetuner]:
    return UlmfitFinetuner if model_type == ULMFIT_TYPE else EncoderFinetuner
