"""The name maps of BERT, ELECTRA, RoBERTa and XLM-R, whose tensor layouts equal ours."""

from dataclasses import replace

from electra_jax.hub.architecture import Architecture
from electra_jax.models.bert import BERT_MODULES
from electra_jax.models.electra import DISCRIMINATOR_HEAD, GENERATOR_HEAD
from electra_jax.models.transformer import ATTENTION_OUTPUT, MLP_INTERMEDIATE, MLP_OUTPUT
from electra_jax.settings.encoder import EncoderConfig

_LAYER_NAMES = {
    **{name: f"attention.self.{name}" for name in ("query", "key", "value")},
    ATTENTION_OUTPUT: "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    MLP_INTERMEDIATE: "intermediate.dense",
    MLP_OUTPUT: "output.dense",
    "output_norm": "output.LayerNorm",
}
_NAMES = {
    "embeddings.words": "*embeddings.word_embeddings",
    "embeddings.positions": "*embeddings.position_embeddings",
    "embeddings.segments": "*embeddings.token_type_embeddings",
    "embeddings.norm": "*embeddings.LayerNorm",
    "encoder.projection": "*embeddings_project",
    **{"encoder.layers.{}." + name: "*encoder.layer.{}." + hf for name, hf in _LAYER_NAMES.items()},
    "head.hidden": "classifier.dense",
    "head.output": "classifier.out_proj",
    "head.token_output": "classifier",
    f"{DISCRIMINATOR_HEAD}.hidden": "discriminator_predictions.dense",
    f"{DISCRIMINATOR_HEAD}.output": "discriminator_predictions.dense_prediction",
    f"{GENERATOR_HEAD}.hidden": "generator_predictions.dense",
    f"{GENERATOR_HEAD}.norm": "generator_predictions.LayerNorm",
    GENERATOR_HEAD: "generator_lm_head",
}

ELECTRA = Architecture(
    modules=BERT_MODULES,
    class_prefix="Electra",
    base_model_prefix="electra.",
    name_map=_NAMES,
    config_keys=EncoderConfig.__struct_fields__,
    required_config={
        "hidden_act": "gelu",
        "position_embedding_type": "absolute",
        "is_decoder": False,
    },
)
ROBERTA = replace(
    ELECTRA,
    class_prefix="Roberta",
    base_model_prefix="roberta.",
    config_keys=tuple(key for key in ELECTRA.config_keys if key != "embedding_size"),
    config_defaults={"pad_token_id": 1},
)
XLM_ROBERTA = replace(ROBERTA, class_prefix="XLMRoberta")
BERT = replace(
    ROBERTA,
    class_prefix="Bert",
    base_model_prefix="bert.",
    name_map=_NAMES | {"head.hidden": "*pooler.dense", "head.output": "classifier"},
    config_defaults={"model_type": "bert"},
    pretrained_head_prefixes=("head.hidden.",),
)
