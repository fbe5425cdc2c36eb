#!/usr/bin/env bash
# The degradation study in docs/comparing.md.
#
#   benchmarks/study.sh BENCHMARK ELECTRA ULMFIT OUT [FLAGS OF degrade...]
#
# BENCHMARK is the --out of `corpus nli`. ELECTRA and ULMFIT are models that were pretrained on
# its train_articles.jsonl.
set -euo pipefail
benchmark=$1 electra=$2 ulmfit=$3 out=$4
shift 4

# The benchmark's files are shuffled and have one pair per line.
mkdir -p "$out"
head -n 12001 "$benchmark/train.csv" >"$out/train.csv"
head -n 501 "$benchmark/valid.csv" >"$out/valid.csv"
head -n 2001 "$benchmark/test.csv" >"$out/test.csv"

electra-jax degrade "tiny ELECTRA=$electra" "untrained ELECTRA=random:$electra" \
    "tiny ULMFiT=$ulmfit" "English BERT-Tiny=google/bert_uncased_L-2_H-128_A-2" \
    --train "$out/train.csv" --valid "$out/valid.csv" --test "$out/test.csv" \
    --epochs 1 --out "$out" "$@"
