"""Commands that pretrain and export encoders."""

from typing import Annotated

from cyclopts import App, Parameter

import electra_jax
from electra_jax.settings.pretrain import PretrainSettings, TokenizerSettings
from electra_jax.settings.runtime import Runtime

FLATTENED = Parameter(name="*")
RuntimeFlags = Annotated[Runtime | None, Parameter(name="*", group="Machine")]


def register(app: App, corpus: App) -> None:
    for command in (tokenizer, pretrain, export, plan):
        app.command(command)


def tokenizer(
    text: list[str], /, *, out: str, settings: Annotated[TokenizerSettings | None, FLATTENED] = None
) -> None:
    """Train a SentencePiece tokenizer that AutoTokenizer loads.

    Parameters
    ----------
    text
        Files or directories of text.
    out
        The output directory.
    """
    print(f"{len(electra_jax.build_tokenizer(text, out, settings)):,} pieces in {out}")


def pretrain(
    text: list[str],
    /,
    *,
    out: str,
    settings: Annotated[PretrainSettings | None, FLATTENED] = None,
    runtime: RuntimeFlags = None,
    overwrite: bool = False,
) -> None:
    """Pretrain an ELECTRA generator and discriminator.

    Parameters
    ----------
    text
        Files or directories of text.
    out
        The run directory. The same command resumes there.
    overwrite
        Delete the outputs of an earlier run in --out, instead of resuming it.
    """
    scores = electra_jax.pretrain(text, out, settings, runtime, overwrite=overwrite)["held_out"]
    print(
        "Held-out text, step {step}:\n"
        "  generator      loss {mlm_loss:.3f}, accuracy {mlm_accuracy:.3f}\n"
        "  discriminator  AUC {disc_auc:.3f}, precision {disc_precision:.3f}, "
        "recall {disc_recall:.3f}, accuracy {disc_accuracy:.3f} "
        '(always "original": {always_original_accuracy:.3f})'.format(**scores)
    )


def export(run: str, /, *, out: str, step: int | None = None, seed: int = 0) -> None:
    """Write a run's checkpoint as a Hugging Face directory.

    Parameters
    ----------
    run
        The --out of pretrain, finetune or run, finished or not.
    out
        The output directory. A generator goes in its generator/ subdirectory.
    step
        The checkpoint to export; by default the finished model, or else the latest.
    seed
        Has no effect: export draws no random numbers.
    """
    print(electra_jax.export(run, out, step))


def plan(
    text: list[str],
    /,
    *,
    tpu: str = "v3-8",
    out: str | None = None,
    settings: Annotated[PretrainSettings | None, FLATTENED] = None,
    runtime: RuntimeFlags = None,
) -> None:
    """Count a pretraining run's tokens and epochs, and estimate its memory and hours.

    Parameters
    ----------
    text
        Files or directories of text.
    tpu
        An accelerator type such as v3-8, v4-32, v5litepod-8, v6e-4, or h100-1.
    out
        Has no effect; it lets you pass pretrain's arguments as they are.
    """
    estimate = electra_jax.plan(text, settings, runtime, tpu)
    required, available = estimate.gibibytes_per_device, estimate.gibibytes_available
    print(
        f"tokens      {estimate.corpus_tokens:,} in the text, "
        f"{estimate.training_tokens:,} in the run\n"
        f"epochs      {estimate.passes:,.1f}\n"
        f"parameters  {estimate.parameters:,}\n"
        f"memory      {required:.1f} of {available} GiB a device"
        f"{'' if required < available else ': raise --accumulation, or use --remat'}\n"
        f"hours       {estimate.hours:,.2f} on {tpu} ({estimate.devices} devices)\n\nAssumptions:"
    )
    for assumption in estimate.assumptions:
        print(f"- {assumption}")
