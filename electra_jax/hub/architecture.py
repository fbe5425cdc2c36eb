"""The interface of an encoder architecture: its modules, its config keys and its name map."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import asdict

from electra_jax.common.errors import UserError
from electra_jax.models.transformer import EncoderModules
from electra_jax.settings.encoder import EncoderConfig

_TENSORFLOW_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    modules: EncoderModules
    class_prefix: str
    """The start of transformers' class names, such as `Bert`."""
    base_model_prefix: str
    name_map: Mapping[str, str]
    """transformers' name for each of our modules. `*` is `base_model_prefix`, `{}` the layer."""
    config_keys: tuple[str, ...]
    """The fields of `EncoderConfig` that config.json has."""
    config_defaults: Mapping[str, Any] = field(default_factory=dict)
    required_config: Mapping[str, Any]
    """Keys of config.json for which the modules implement only this value."""
    pretrained_head_prefixes: tuple[str, ...] = ()
    """Head parameters that a pretrained model may include."""

    def parse_hf_config(self, hf_config: dict[str, Any], model: str) -> EncoderConfig:
        for key, required in self.required_config.items():
            if (value := hf_config.get(key, required)) != required:
                raise UserError(f"{model} has {key} {value!r}; only {required!r} is supported.")
        values = {key: hf_config[key] for key in self.config_keys if hf_config.get(key) is not None}
        if "embedding_size" not in self.config_keys:
            values["embedding_size"] = values.get("hidden_size")
        try:
            return EncoderConfig(**{**self.config_defaults, **values})
        except TypeError as error:
            raise UserError(f"The config.json of {model} is incomplete ({error}).") from None

    def build_hf_config(self, config: EncoderConfig, class_suffix: str) -> dict[str, Any]:
        """`class_suffix` completes the name of transformers' class, as in `ForMaskedLM`."""
        values = {key: value for key, value in asdict(config).items() if key in self.config_keys}
        architectures = [self.class_prefix + class_suffix]
        return {"architectures": architectures, **values, "hidden_act": "gelu", "dtype": "float32"}

    def to_hf_parameter_name(self, name: str) -> str:
        """A generator is exported as a separate model, so its layers have an encoder's names."""
        module, leaf = re.sub(r"^generator\.", "encoder.", name).rsplit(".", 1)
        template = self.name_map[re.sub(r"\d+", "{}", module)]
        hf_module = template.format(*re.findall(r"\d+", module))
        return f"{hf_module}.{leaf}".replace("*", self.base_model_prefix)

    def normalize_hf_name(self, hf_name: str) -> str:
        """Return one spelling for a name in files of any age, with or without a task head."""
        for old, new in _TENSORFLOW_NAMES.items():
            hf_name = hf_name.replace(old, new)
        return hf_name.removeprefix(self.base_model_prefix)
