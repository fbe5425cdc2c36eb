"""The task of a data set, of a stored run and of a saved model."""

from dataclasses import asdict, fields
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.hub.source import ModelSource
from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.multi_label import MultiLabelTask
from electra_jax.tasks.finetuning.regression import RegressionTask
from electra_jax.tasks.finetuning.tagging import TaggingTask
from electra_jax.tasks.finetuning.task import Task

TASKS: dict[str | None, type[Task]] = {
    task.name: task for task in (ClassificationTask, MultiLabelTask, RegressionTask, TaggingTask)
}


def serialize_task(task: Task) -> dict[str, Any]:
    return {"name": task.name, **asdict(task)}


def deserialize_task(stored: dict[str, Any]) -> Task:
    # Release 0.1.0 stored `multi_label` in place of `name`.
    name = stored.get("name") or ("multi-label" if stored["multi_label"] else "classification")
    return TASKS[name](*(tuple(stored.get(field.name, ())) for field in fields(Task)))


def get_task_metadata(task: Task) -> dict[str, Any]:
    """Return what a model stores of `task`, besides transformers' `hf_config`."""
    return {name: value for name, value in asdict(task).items() if name != "labels"}


def read_model_task(source: ModelSource) -> Task:
    """Return the task of a model that `finetune` or transformers saved."""
    config, metadata = source.hf_config, source.metadata
    class_names = " ".join(config.get("architectures") or [])
    default_names = {index: f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    names = config.get("id2label") or default_names
    labels = tuple(str(names[key]) for key in sorted(names, key=int))
    if "ForTokenClassification" in class_names:
        name = "tagging"
    elif "text_columns" in metadata or "ForSequenceClassification" in class_names:
        # Without a `problem_type`, transformers trains a single output with a regression loss.
        name = "regression" if len(labels) == 1 else "classification"
        for task in MultiLabelTask, RegressionTask:
            name = task.name if task.problem_type == config.get("problem_type") else name
    else:
        raise UserError(f"{source.name} has no classifier. Train one with `electra-jax finetune`.")
    return deserialize_task({**metadata, "name": name, "labels": labels})
