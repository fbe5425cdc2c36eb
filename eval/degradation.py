"""The degradation measures of Cruz et al., section 2.5.

`full` is the score with all training rows. Scores are scalars or arrays of one shape.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np


def compute_degradation_percentage(full: Any, reduced: Any) -> Any:
    """Return `full - reduced` as a percentage of `abs(full)`, or 0 where `full` is 0."""
    return 100 * (full - reduced) / np.where(full, np.abs(full), np.inf)


def compute_degradation_speed(full: Any, *reduced: Any) -> Any:
    """Return the population standard deviation over `reduced`, which reproduces Table 2."""
    return np.std([compute_degradation_percentage(full, score) for score in reduced], axis=0)


def compute_gain_per_tenfold(percents: Sequence[float], *scores: Any) -> Any:
    """Return the slope of `scores` on log10(`percents`). The paper lacks this measure."""
    return np.polyfit(np.log10(percents), np.array(scores), 1)[0]
