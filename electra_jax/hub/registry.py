"""The supported encoder architectures, by config.json's `model_type`."""

from electra_jax.hub import bert

ARCHITECTURES = {
    "electra": bert.ELECTRA,
    "bert": bert.BERT,
    "roberta": bert.ROBERTA,
    "xlm-roberta": bert.XLM_ROBERTA,
}
