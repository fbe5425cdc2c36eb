"""ELECTRA's discriminator and generator, as two Hugging Face directories."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from electra_jax.common.errors import UserError
from electra_jax.common.storage import parse_path
from electra_jax.data.tokenizer import Vocabulary
from electra_jax.hub.export import write_encoder
from electra_jax.hub.model_card import write_model_card
from electra_jax.hub.resolve import find_model
from electra_jax.hub.source import ModelSource, ModelTypeError
from electra_jax.models.electra import DISCRIMINATOR_HEAD, GENERATOR_HEAD
from electra_jax.models.params import Params, Shape, select_params
from electra_jax.settings.encoder import EncoderConfig

Role = Literal["discriminator", "generator"]
_PARAM_PREFIXES = {
    "discriminator": ("encoder.", f"{DISCRIMINATOR_HEAD}."),
    "generator": ("generator.", f"{GENERATOR_HEAD}."),
}
_PATH_KEYS = "tokenizer", "init", "init_generator"
_CLASS_SUFFIXES = {"discriminator": "ForPreTraining", "generator": "ForMaskedLM"}
_SUMMARIES = {
    "discriminator": "The encoder to finetune. It detects replaced tokens. It cannot fill masks: "
    "use the generator for that.",
    "generator": "The small masked language model that corrupted the discriminator's input. "
    "Use it to fill masks, and the discriminator to finetune.",
}


@dataclass(frozen=True)
class ElectraManifest:
    discriminator: EncoderConfig
    generator: EncoderConfig
    recipe: dict[str, Any]

    def write_model(
        self, role: Role, params: Params, vocabulary: Vocabulary, scores: dict, directory: Path
    ) -> None:
        config, metadata = getattr(self, role), {"recipe": self.recipe["name"]}
        metadata |= {"language": self.recipe["language"]} if self.recipe.get("language") else {}
        params = select_params(params, ("embeddings.", *_PARAM_PREFIXES[role]))
        write_encoder(directory, config, _CLASS_SUFFIXES[role], params, vocabulary, metadata)
        # A local path would disclose the user's directory names.
        names = {key: Path(self.recipe[key]).name for key in _PATH_KEYS if self.recipe.get(key)}
        sections = {"Recipe": self.recipe | names, "Sizes": config, "Held-out scores": scores}
        write_model_card(
            directory,
            f"ELECTRA {role}",
            _SUMMARIES[role],
            sections,
            language=self.recipe.get("language"),
            base_model=self.recipe.get("base_model"),
            library_name="transformers",
            pipeline_tag="fill-mask" if role == "generator" else "feature-extraction",
        )


class PretrainedElectra(NamedTuple):
    discriminator: ModelSource
    generator: ModelSource | None

    @property
    def files(self) -> list[Path]:
        return [file for source in self if source for file in source.files]

    def load_params(self, shapes: dict[str, Shape]) -> Params:
        """Both encoders use the discriminator's embeddings."""
        required = select_params(shapes, ("embeddings.", *_PARAM_PREFIXES["discriminator"]))
        params = self.discriminator.load_params(required, optional=(f"{DISCRIMINATOR_HEAD}.",))
        if self.generator:
            params |= self.generator.load_params(
                select_params(shapes, _PARAM_PREFIXES["generator"])
            )
        return params


def find_electra(discriminator: str, generator: str | None) -> PretrainedElectra:
    """By default, the generator is a sibling or child directory, or has the matching Hub name."""
    source, path = _find_electra_model(discriminator, "--init"), parse_path(discriminator)
    if not generator and path.exists():
        name = path.name.replace("discriminator", "generator")
        candidates = [
            path / "generator",
            path.parent / (name if name != path.name else "generator"),
        ]
        generator = next((str(candidate) for candidate in candidates if candidate.exists()), None)
    elif not generator and "discriminator" in discriminator:
        generator = discriminator.replace("discriminator", "generator")
    generator_source = _find_electra_model(generator, "--init-generator") if generator else None
    return PretrainedElectra(source, generator_source)


def _find_electra_model(model: str, flag: str) -> ModelSource:
    try:
        return find_model(model, "electra")
    except ModelTypeError:
        raise UserError(f"{flag} needs an ELECTRA model, and {model} is not one.") from None
