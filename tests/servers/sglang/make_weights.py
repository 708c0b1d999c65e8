"""Writes a model with seeded random weights: python make_weights.py CONFIG_FOLDER OUT_FOLDER

SGLang's own dummy weights are so small that no layer would show in the answers.
"""

import shutil
import sys
from pathlib import Path

import torch
import transformers

source, out = sys.argv[1:]
torch.manual_seed(0)
with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
    config = transformers.AutoConfig.from_pretrained(source)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.save_pretrained(out)
shutil.copy(Path(source, "config.json"), out)  # as written, not as transformers would save it
