"""The GPU cases of encoders.py, compiled concurrently and then timed one at a time.

python benchmarks/gpu_speed.py --text ARTICLES --pairs PAIRS --work DIRECTORY [--model MODEL]
"""

import sys

from encoders import build_comparisons, build_parser
from harness import run_comparisons

CASE_FLAGS = (
    "--only step-128 --preset small --tokens 16384 --steps 40 --modes compiled cuda-graphs",
    "--only step-512 --preset base --tokens 32768 --steps 12 --modes cuda-graphs",
    "--only finetune predict --examples 4096 --batching sorted --modes eager cuda-graphs",
)

if __name__ == "__main__":
    comparisons = []
    for flags in CASE_FLAGS:
        options = build_parser().parse_args([*sys.argv[1:], "--precision=bf16", *flags.split()])
        comparisons += build_comparisons(options)
    run_comparisons(comparisons, concurrent_setup=True)
