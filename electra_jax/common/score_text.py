"""Scores and comparisons as text, for the terminal and for reports."""

from collections.abc import Mapping, Sequence
from typing import Any

UNSCALED_SCORES = "spearman", "pearson", "mse", "loss"


def format_score(name: str, value: float, interval: Sequence[float] = ()) -> str:
    """Format a fraction as a percentage, and a correlation or an error as it is."""
    pattern = "{:.4g}" if name == "mse" else "{:.3f}" if name in UNSCALED_SCORES else "{:.1%}"
    bounds = f" [{', '.join(map(pattern.format, interval))}]" if interval else ""
    return pattern.format(value) + bounds


def format_scores(
    scores: Mapping[str, float],
    score_names: Mapping[str, str],
    intervals: Mapping[str, Sequence[float]] | None = None,
) -> str:
    """`score_names` maps the keys to print to their descriptions."""
    parts = []
    for name, description in score_names.items():
        text = f"{description} {format_score(name, scores[name], (intervals or {}).get(name, ()))}"
        majority = scores.get("majority_accuracy") if name == "accuracy" else None
        parts.append(text if majority is None else f"{text} (majority class {majority:.1%})")
    return ", ".join(parts)


def describe_difference(comparison: Mapping[str, Any], score_names: Mapping[str, str]) -> str:
    """Say whether the model or the lexical baseline wins, and whether the lead is significant."""
    baseline, difference = comparison["baseline"], comparison["difference"]
    name, value, (low, high) = difference["score"], difference["value"], difference["interval"]
    score = f"{score_names[name]} {format_score(name, baseline['scores'][name])}"
    subject = f"lexical baseline ({baseline['name']}, {score})"
    if value == 0:
        return f"The model only equals the {subject}."
    scale, digits, unit = (1, 3, "") if name in UNSCALED_SCORES else (100, 1, " points")
    low, high = (low, high) if value > 0 else (-high, -low)
    lead = f"{scale * abs(value):.{digits}f}{unit}"
    interval = f"95% interval {scale * low:.{digits}f} to {scale * high:.{digits}f}"
    outcome = f"The model beats the {subject}" if value > 0 else f"The {subject} beats the model"
    return f"{outcome} by {lead} ({interval}{'' if low > 0 else ', so not significantly'})."
