"""Each command's time and peak memory, on generated news.

    python benchmarks/commands.py WORK ARTICLES [--calls] [--only COMMAND...]

Training stops after 20 steps, so this times everything except the steps. With --calls, each command
runs again in the same process with another --out, which gives a Python call's cost after imports.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from nli_generate import write_news

PAIRS_PER_ARTICLE = 2
COMMANDS = {
    "help": "--help",
    "inspect": "corpus inspect news.jsonl",
    "nli": "corpus nli news.jsonl --language tl --pairs {pairs} --out {out}",
    "audit": "corpus audit --train nli/train.csv --test nli/test.csv",
    "tokenizer": "tokenizer news.jsonl --out {out}",
    "plan": "plan news.jsonl",
    "pretrain": "pretrain news.jsonl --steps 20 --out {out}",
    "finetune": "finetune pretrain --train nli/train.csv --steps 20 --out {out}",
    "predict": "predict finetune nli/test.csv --out {out}.csv",
    "export": "export pretrain --step 20 --out {out}",
    "ulmfit": "ulmfit pretrain news.jsonl --steps 20 --out {out}",
}
CHILD_PROGRAM = """
import sys, time
from electra_jax.cli import main
for command in sys.argv[1:]:
    start_time = time.perf_counter()
    if main(command.split()):
        sys.exit(1)
    print(time.perf_counter() - start_time)
"""


def measure_commands(commands: list[str]) -> tuple[float, float, float]:
    """Run `commands` in one process. Return its seconds, the last command's, and its peak GB."""
    start_time = time.perf_counter()
    arguments = [sys.executable, "-c", CHILD_PROGRAM, *commands]
    child = subprocess.Popen(arguments, stdout=subprocess.PIPE)
    lines = child.stdout.read().splitlines()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{commands[0]} failed.")
    return time.perf_counter() - start_time, float(lines[-1]), usage.ru_maxrss / 1e6


def main(options: argparse.Namespace) -> None:
    work_directory = options.work / f"{options.articles}-articles"
    shutil.rmtree(work_directory, ignore_errors=True)
    work_directory.mkdir(parents=True)
    os.chdir(work_directory)
    write_news(options.articles, news_file := Path("news.jsonl"))
    print(f"{options.articles:,} articles, {news_file.stat().st_size / 1e6:,.1f} MB")
    pair_count = PAIRS_PER_ARTICLE * options.articles
    for name in options.only:
        output_names = [name, f"{name}-again"][: 1 + options.calls]
        commands = [COMMANDS[name].format(out=output, pairs=pair_count) for output in output_names]
        total_seconds, call_seconds, peak_gigabytes = measure_commands(commands)
        if options.calls:
            times = f"{total_seconds - call_seconds:6.1f} s, call {call_seconds:6.1f} s"
        else:
            times = f"{total_seconds:6.1f} s"
        print(f"  {name:10} {times}  {peak_gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("articles", type=int)
    parser.add_argument("--calls", action="store_true")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS)
    main(parser.parse_args())
