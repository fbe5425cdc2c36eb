"""Detection of a model that has not learned its task."""

import numpy as np

from electra_jax.tasks.finetuning.outcomes import correlate
from electra_jax.tasks.finetuning.task import Task

MIN_OUTPUT_COUNT, MIN_MISSED_COUNT = 20, 5
# The correlation of the logits with the targets, in standard errors, that shows learning.
MIN_Z_SCORE, MIN_Z_SCORE_IF_CONSTANT = 2, 3
# On few outputs that many standard errors would reject useful models, so this correlation suffices.
SUFFICIENT_CORRELATION = 0.25


def is_at_chance(task: Task, logits: np.ndarray, targets: np.ndarray) -> bool:
    """Return whether the logits are unrelated to `targets`.

    Constant predictions need stronger evidence of a relation: a model can rank a rare class well
    and still never predict it. With too few examples to tell, the result is False.
    """
    predictions, flat_targets = task.flatten(task.predict_targets(logits)), task.flatten(targets)
    is_constant = has_constant_predictions(task, logits)
    if len(predictions) < MIN_OUTPUT_COUNT or (flat_targets == flat_targets[:1]).all():
        return False
    if is_constant and (predictions != flat_targets).sum() < MIN_MISSED_COUNT:
        return False
    matrices = (
        task.flatten(logits).astype(np.float64),
        task.get_target_matrix(targets).astype(np.float64),
    )
    x, y = ((matrix - matrix.mean(0)).ravel() for matrix in matrices)
    # Without any relation, the correlation has a standard deviation of at most 1 / sqrt(count).
    standard_error = 1 / np.sqrt(len(predictions) * max(1, matrices[1].shape[1] - 1))
    correlation = correlate(x, y, weights=np.ones((1, len(x))))[0]
    if is_constant:
        return bool(correlation < MIN_Z_SCORE_IF_CONSTANT * standard_error)
    return bool(correlation < min(MIN_Z_SCORE * standard_error, SUFFICIENT_CORRELATION))


def has_constant_predictions(task: Task, logits: np.ndarray) -> bool:
    predictions = task.flatten(task.predict_targets(logits))
    return bool((predictions == predictions[:1]).all())
