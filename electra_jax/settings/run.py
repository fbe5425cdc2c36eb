"""Settings of the `run` command."""

from dataclasses import dataclass

from electra_jax.corpus.nli.settings import LABEL_NAMES, NliSettings
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.settings.pretrain import PresetName, PretrainSettings


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    language: str | None = None
    """The articles' language code, such as tl or id. It selects stopwords and sentence rules."""
    preset: PresetName = "tiny"
    """The model's size. tiny takes minutes on a laptop; small and base need an accelerator."""
    steps: int | None = None
    """Pretraining updates."""
    epochs: int | None = None
    """Finetuning epochs over the benchmark's training pairs."""
    pairs: int | None = None
    """Pairs in the benchmark; by default all that the articles support."""
    uncased: bool = False
    """Lowercase the text. Accents and combining marks are preserved."""
    as_published: bool = False
    """Use the paper's recipe at every stage."""
    text_column: str | None = None
    """The text column of ARTICLES and --text, if it is not detected automatically."""
    seed: int = 0
    """The seed of every stage."""

    def __post_init__(self) -> None:
        _ = self.nli, self.pretraining, self.finetuning  # Each validates its values.

    @property
    def nli(self) -> NliSettings:
        return NliSettings(
            language=self.language or "und",
            pairs=self.pairs,
            as_published=self.as_published,
            text_column=self.text_column,
            seed=self.seed,
        )

    @property
    def pretraining(self) -> PretrainSettings:
        return PretrainSettings(
            preset=self.preset,
            steps=self.steps,
            uncased=self.uncased,
            language=self._card_language,
            as_published=self.as_published,
            seed=self.seed,
        )

    @property
    def finetuning(self) -> FinetuneSettings:
        return FinetuneSettings(
            epochs=self.epochs,
            label_names=",".join(f"{value}={name}" for value, name in LABEL_NAMES.items()),
            language=self._card_language,
            as_published=self.as_published,
            seed=self.seed,
        )

    @property
    def _card_language(self) -> str | None:
        """Return `language`, unless it is "und", the code of an undetermined language."""
        return self.language if self.language and self.language.lower() != "und" else None
