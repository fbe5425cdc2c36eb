"""Finetune with transformers' `Trainer` on a data set that `task_data.py` wrote, and print JSON.

python benchmarks/trainer_peer.py MODEL DATA_SET_DIRECTORY [STEPS BATCH_SIZE]

The hyperparameters are the defaults of transformers' example scripts: 3 epochs, batches of 8, a
rate of 5e-5 and at most 128 tokens. Batches are padded to their longest example, which is faster
than the scripts' fixed length and changes no result. With STEPS, batches also group by length.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import transformers
from scipy.stats import spearmanr
from seqeval.metrics import f1_score as entity_f1_score
from sklearn.metrics import f1_score

MAX_LENGTH, IGNORED_LABEL = 128, -100


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def list_labels(rows: list[dict]) -> list[str]:
    values = (row.get("tags", row.get("labels", [row.get("label", "score")])) for row in rows)
    return sorted({label for labels in values for label in labels})


def encode_row(tokenizer, row: dict, labels: list[str]) -> dict:
    if "tags" in row:
        encoding = tokenizer(row["tokens"], is_split_into_words=True, truncation=True)
        words = encoding.word_ids()
        ids = [labels.index(tag) if tag in labels else len(labels) for tag in row["tags"]]
        target = [
            IGNORED_LABEL if word in (None, previous) else ids[word]
            for word, previous in zip(words, [None, *words], strict=False)
        ]
        return {**encoding, "labels": target}
    texts = [row[name] for name in ("text", "sentence1", "sentence2") if name in row]
    encoding = tokenizer(*texts, truncation=True, max_length=MAX_LENGTH)
    if "labels" in row:
        return {**encoding, "labels": [float(label in row["labels"]) for label in labels]}
    return {**encoding, "labels": row["score"] if "score" in row else labels.index(row["label"])}


def compute_score(row: dict, logits: np.ndarray, targets: np.ndarray, labels: list[str]) -> dict:
    if "score" in row:
        return {"spearman": spearmanr(logits.ravel(), targets.ravel()).statistic}
    if "labels" in row:
        return {"macro_f1": f1_score(targets, logits >= 0, average="macro", zero_division=0)}
    is_scored = targets != IGNORED_LABEL
    if "O" not in labels:
        return {"accuracy": (logits.argmax(-1) == targets)[is_scored].mean()}
    expected, actual = (
        [[labels[i] for i in ids[mask]] for ids, mask in zip(array, is_scored, strict=True)]
        for array in (targets, logits.argmax(-1))
    )
    return {"f1": entity_f1_score(expected, actual)}


def run_trainer(model_name: str, directory: Path, steps: int = -1, batch_size: int = 8) -> dict:
    start_time = time.perf_counter()
    train, test = (read_rows(directory / f"{split}.jsonl") for split in ("train", "test"))
    labels, is_tagging = list_labels(train + test), "tags" in train[0]
    transformers.set_seed(42)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    if is_tagging:
        model_class = transformers.AutoModelForTokenClassification
        collator = transformers.DataCollatorForTokenClassification(tokenizer)
    else:
        model_class = transformers.AutoModelForSequenceClassification
        collator = transformers.DataCollatorWithPadding(tokenizer)
    problem_type = "multi_label_classification" if "labels" in train[0] else None
    model = model_class.from_pretrained(
        model_name, num_labels=len(labels), problem_type=problem_type
    )
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = transformers.TrainingArguments(
            output_directory,
            max_steps=steps,
            per_device_train_batch_size=batch_size,
            optim="adamw_torch_fused",
            train_sampling_strategy="group_by_length" if steps > 0 else "random",
            save_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        )
        trainer = transformers.Trainer(
            model, arguments, collator, [encode_row(tokenizer, row, labels) for row in train]
        )
        training = trainer.train()
        trainer.args.train_sampling_strategy = "random"  # It would also reorder the test rows.
        logits, targets, _ = trainer.predict([encode_row(tokenizer, row, labels) for row in test])
        trainer.save_model()
    return {
        **{name: float(v) for name, v in compute_score(train[0], logits, targets, labels).items()},
        "steps": training.global_step,
        "training_seconds": training.metrics["train_runtime"],
        "seconds": time.perf_counter() - start_time,
    }


if __name__ == "__main__":
    print(json.dumps(run_trainer(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))))
