from huggingface_hub import ModelCard

from electra_jax import PretrainSettings
from electra_jax.hub.resolve import find_model
from electra_jax.tasks.pretraining.electra_job import build_manifest
from tests.samples import STORED_ENCODER


def test_pretraining_card_has_hub_metadata_and_no_local_path(tmp_path):
    settings = PretrainSettings(tokenizer="/home/private/tokenizer", language="tl")
    vocabulary = find_model(STORED_ENCODER).vocabulary
    build_manifest(settings, vocabulary, None).write_model(
        "generator", {}, vocabulary, {}, tmp_path
    )
    card = ModelCard.load(tmp_path / "README.md")
    assert (card.data.language, card.data.pipeline_tag) == ("tl", "fill-mask")
    assert "private" not in card.content
