"""Under torchrun: runs a JSON list of dsv4.train's command lines in turn, so that the ranks start only once.

RANK in an argument stands for the rank. A run that is refused prints why.
"""

import json
import sys

import quick_kernels
from dsv4.grid import join_ranks
from dsv4.job import prepare
from dsv4.options import parse_options
from dsv4.train import train
from torch import distributed

quick_kernels.install()
device = join_ranks("gloo")
for arguments in json.loads(sys.argv[1]):
    own = [str(argument).replace("RANK", str(distributed.get_rank())) for argument in arguments]
    try:
        train(prepare(parse_options(own)), device)
    except ValueError as error:
        print(f"refused: {error}", flush=True)
    distributed.barrier()
distributed.destroy_process_group()
