"""The `ulmfit` commands."""

from typing import Annotated

from cyclopts import App

import electra_jax
from electra_jax.cli.training import FLATTENED, RuntimeFlags
from electra_jax.settings.ulmfit import UlmfitSettings


def register(app: App, corpus: App) -> None:
    ulmfit = App(
        name="ulmfit", help="Pretrain the ULMFiT baseline, which finetune accepts as MODEL."
    )
    ulmfit.command(pretrain)
    app.command(ulmfit)


def pretrain(
    text: list[str],
    /,
    *,
    out: str,
    settings: Annotated[UlmfitSettings | None, FLATTENED] = None,
    runtime: RuntimeFlags = None,
    overwrite: bool = False,
) -> None:
    """Pretrain an AWD-LSTM language model.

    Parameters
    ----------
    text
        Files or directories of text.
    out
        The run directory. The same command resumes there.
    overwrite
        Delete the outputs of an earlier run in --out, instead of resuming it.
    """
    scores = electra_jax.pretrain_ulmfit(text, out, settings, runtime, overwrite=overwrite)[
        "held_out"
    ]
    print(
        "Held-out text, step {step}: perplexity {perplexity:.1f} (unigram model "
        "{unigram_perplexity:.1f}); {unknown_token_share:.1%} of its words are unknown".format(
            **scores
        )
    )
