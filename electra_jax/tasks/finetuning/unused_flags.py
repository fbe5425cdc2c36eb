"""The finetuning flags that have no effect on a given model, head or data set."""

from dataclasses import dataclass, replace

from electra_jax.common.errors import require_default_settings
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.finetuner_registry import get_finetuner_class

UNUSED_BY_TASK = {"regression": ("class_weights",), "tagging": ("pooling", "text_length")}


@dataclass(frozen=True)
class UnusedFlags:
    reasons: dict[str, str]
    """For each unused field of `FinetuneSettings` or `Runtime`, why it has no effect."""

    def require_defaults(self, options: FinetuneSettings | Runtime) -> None:
        """Raise `UserError` if `options` sets an unused field."""
        for name in self._list_names(options):
            require_default_settings(options, self.reasons[name], name)

    def reset[Options: (FinetuneSettings, Runtime)](self, options: Options) -> Options:
        """Return `options` with each unused field at its default."""
        defaults = {name: getattr(type(options), name) for name in self._list_names(options)}
        return replace(options, **defaults)

    def _list_names(self, options: object) -> list[str]:
        return [name for name in self.reasons if hasattr(options, name)]


def find_unused_flags(
    settings: FinetuneSettings,
    model_type: str | None,
    has_validation: bool = True,
    task_name: str = "classification",
) -> UnusedFlags:
    reasons = {} if has_validation else {"patience": "without validation rows of two classes"}
    if settings.freeze:
        reasons |= dict.fromkeys(("layer_decay", "attention_dropout", "remat"), "with --freeze")
    reasons |= dict.fromkeys(UNUSED_BY_TASK.get(task_name, ()), f"in {task_name}")
    return UnusedFlags(reasons | get_finetuner_class(model_type).list_unused_flags(settings))
