"""Compare `electra-jax finetune` with transformers' `Trainer` on the data of `task_data.py`.

python benchmarks/finetuning_tasks.py quality MODEL DATA_SET_DIRECTORY...
python benchmarks/finetuning_tasks.py speed MODEL DATA_SET_DIRECTORY... --steps 60 --batch-size 8

`quality` gives each side its own defaults. `speed` gives both the same updates and batch size.
Each side is one process, timed from start to exit. It loads, trains, tests and saves.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def time_command(*arguments: object) -> tuple[float, str]:
    start_time = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - start_time, output


def run_electra_jax(model: str, directory: Path, flags: list[object]) -> dict:
    with tempfile.TemporaryDirectory() as output_directory:
        files = "--train", directory / "train.jsonl", "--test", directory / "test.jsonl"
        arguments = model, *files, "--out", output_directory, *flags
        seconds, _ = time_command("-m", "electra_jax", "finetune", *arguments)
        metrics = json.loads(Path(output_directory, "metrics.json").read_text())
    score, comparison = next(iter(metrics["score_names"])), metrics["comparison"]["test"]
    return {
        score: metrics["test"][score],
        "interval": comparison["intervals"][score],
        "baseline": comparison["baseline"]["scores"][score],
        "lead_interval": comparison["difference"]["interval"],
        "steps": metrics["evaluations"][-1]["step"],
        "training_seconds": metrics["seconds"],
        "seconds": seconds,
    }


def run_trainer(model: str, directory: Path, arguments: list[int]) -> dict:
    script = Path(__file__).with_name("trainer_peer.py")
    seconds, output = time_command(script, model, directory, *arguments)
    return json.loads(output.splitlines()[-1]) | {"seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("mode", choices=["quality", "speed"])
    parser.add_argument("model")
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--skip-trainer", action="store_true")
    options = parser.parse_args()
    budget = [options.steps, options.batch_size] if options.mode == "speed" else []
    flags = ["--steps", options.steps, "--batch-size", options.batch_size] if budget else []
    for directory in options.directories:
        results = {"electra-jax": run_electra_jax(options.model, directory, flags)}
        if not options.skip_trainer:
            results["Trainer"] = run_trainer(options.model, directory, budget)
        print(directory.name, json.dumps(results), flush=True)
