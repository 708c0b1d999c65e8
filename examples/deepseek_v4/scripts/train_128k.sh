#!/usr/bin/env bash
# Trains four layers at V4-Flash's widths on sequences of 131,072 tokens, split over the GPUs of one node.
# Arguments go to dsv4.train, and override those below. See docs/training.md.
set -euo pipefail
PYTHONPATH=$(cd "$(dirname "$0")/.." && pwd)${PYTHONPATH:+:$PYTHONPATH}
export PYTHONPATH
ranks=${RANKS_PER_NODE:-8}
# torchrun would leave each rank one thread for its offloaded optimizer.
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((($(nproc) + ranks - 1) / ranks))}

exec torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node "$ranks" -m dsv4.train \
  --model shallow --tokens 131072 --recompute --optimizer-offload 1 \
  --learning-rate 1e-5 --warmup-steps 10 "$@"
