"""How long the default recipe takes to reach what --as-published reaches at its best rate.

    python benchmarks/time_to_quality.py BENCHMARK WORK [--published-steps N] [--steps N...]

BENCHMARK is the --out of `corpus nli`. Each run is a complete schedule of the tiny preset, pinned
to one core, and all are finetuned alike. Finished runs under WORK are reused.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import electra_jax as ej
from electra_jax.common.storage import read_json, write_json

SEEDS = 0, 1, 2
SPLIT_SIZES = {"train": 12_000, "valid": 500, "test": 2000}
QUALITY_METRICS = "swap_auc", "accuracy"
TIME_METRICS = "wall", "in steps"


class RunConfig(NamedTuple):
    as_published: bool
    steps: int
    learning_rate: float | None
    seed: int


def pin_to_core(cores: multiprocessing.Queue) -> None:
    os.sched_setaffinity(0, {cores.get()})


def measure_run(options: argparse.Namespace, config: RunConfig) -> dict:
    run_directory = options.work / "-".join(map(str, config))
    result_file = run_directory / "result.json"
    if not result_file.exists():
        settings = ej.PretrainSettings(
            **config._asdict(), tokenizer=str(options.work / "tokenizer")
        )
        start_time = time.perf_counter()
        metrics = ej.pretrain([options.benchmark / "train_articles.jsonl"], run_directory, settings)
        result = {"wall": time.perf_counter() - start_time, "in steps": metrics["seconds"]}
        files = {split: options.work / f"{split}.csv" for split in SPLIT_SIZES}
        settings = ej.FinetuneSettings(epochs=1, seed=config.seed)
        scores = ej.finetune(
            run_directory, out=run_directory / "finetune", settings=settings, **files
        )
        result |= {name: metrics["held_out"][name] for name in ("mlm_loss", "swap_auc")}
        write_json(result_file, result | {"accuracy": scores["test"]["accuracy"]})
    return read_json(result_file)


def summarize_runs(title: str, runs: list[Future]) -> dict:
    """Wait for `runs`, print their means and each run's quality, and return the means."""
    results = [run.result() for run in runs]
    means = {name: mean(result[name] for result in results) for name in results[0]}
    per_run = [f"{name} {' '.join(f'{r[name]:.3f}' for r in results)}" for name in QUALITY_METRICS]
    print(title, *(f"{name} {value:.3f}" for name, value in means.items()), *per_run, sep=" | ")
    return means


def prepare_inputs(options: argparse.Namespace) -> None:
    text = [options.benchmark / "train_articles.jsonl"]
    settings = ej.TokenizerSettings(vocab_size=ej.PretrainSettings().resolved.vocab_size)
    ej.build_tokenizer(text, options.work / "tokenizer", settings)
    for split, size in SPLIT_SIZES.items():  # The files are shuffled, with one pair on each line.
        with (options.benchmark / f"{split}.csv").open("rb") as lines:
            (options.work / f"{split}.csv").write_bytes(b"".join(islice(lines, size + 1)))


def main(options: argparse.Namespace) -> None:
    prepare_inputs(options)
    context = multiprocessing.get_context("spawn")
    core_queue, cores = context.Queue(), os.sched_getaffinity(0)
    for core in cores:
        core_queue.put(core)
    with ProcessPoolExecutor(len(cores), context, pin_to_core, (core_queue,)) as pool:

        def submit_runs(as_published: bool, steps: int, rate: float | None, seeds=SEEDS) -> list:
            configs = (RunConfig(as_published, steps, rate, seed) for seed in seeds)
            return [pool.submit(measure_run, options, config) for config in configs]

        submit_published = partial(submit_runs, True, options.published_steps)
        rate_runs = {rate: submit_published(rate, SEEDS[:1]) for rate in options.rates}
        default_runs = {steps: submit_runs(False, steps, None) for steps in options.steps}
        rate_means = {
            rate: summarize_runs(f"as published at {rate}", runs)
            for rate, runs in rate_runs.items()
        }
        best_rate = max(rate_means, key=lambda r: sum(rate_means[r][m] for m in QUALITY_METRICS))
        title = f"as published, {options.published_steps} steps at {best_rate}"
        target = summarize_runs(title, submit_published(best_rate))
        default_means = {
            steps: summarize_runs(f"default, {steps} steps", runs)
            for steps, runs in default_runs.items()
        }

    for name in QUALITY_METRICS:
        sufficient = [
            steps for steps, means in default_means.items() if means[name] >= target[name]
        ]
        if sufficient:
            means = default_means[min(sufficient)]
            speedups = {metric: target[metric] / means[metric] for metric in TIME_METRICS}
            print(f"{name}: reached in {min(sufficient)} steps;", speedups)
        else:
            print(f"{name}: not reached in {max(default_means)} steps")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--published-steps", type=int, default=3000)
    parser.add_argument("--rates", type=float, nargs="+", default=[5e-4, 1e-3, 2e-3])
    parser.add_argument("--steps", type=int, nargs="+", default=[150, 300])
    main(parser.parse_args())
