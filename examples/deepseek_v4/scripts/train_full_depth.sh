#!/usr/bin/env bash
# Trains all 43 layers, narrowed, with a pipeline stage on each of three nodes. Start it on every node.
# Arguments go to dsv4.train, and override those below. See docs/training.md.
set -euo pipefail
: "${MASTER_ADDR:?must be the address of node 0}" "${NODE_RANK:?must be the number of this node, from 0}"
PYTHONPATH=$(cd "$(dirname "$0")/.." && pwd)${PYTHONPATH:+:$PYTHONPATH}
export PYTHONPATH
ranks=${RANKS_PER_NODE:-8}
# torchrun would leave each rank one thread for its offloaded optimizer.
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((($(nproc) + ranks - 1) / ranks))}
# Over sockets without RDMA, NCCL's tree all-reduce has been reported to deadlock across nodes.
export NCCL_ALGO=${NCCL_ALGO:-Ring}

exec torchrun --nnodes "${NODES:-3}" --node-rank "$NODE_RANK" --nproc-per-node "$ranks" \
  --master-addr "$MASTER_ADDR" --master-port "${MASTER_PORT:-29500}" -m dsv4.train \
  --model narrow --pipeline-layout 'Et*14|t*15|t*14L' --tokens 4096 --batch 6 --recompute \
  --optimizer-offload 0.5 --learning-rate 3e-4 --warmup-steps 10 "$@"
