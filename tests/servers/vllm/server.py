"""vLLM: its setups, its command line and its requests.

FlashInfer, FlashMLA, DeepGEMM and the CuTe DSL are too large to pack. This release asks for a later PyTorch,
so site/probe.py adapts two calls, and the compile cache is off.
"""

import json
from pathlib import Path

from servers.results import Answer
from servers.server import HOST, Server
from servers.setups import CONTROL, EAGER, INLANE, PLAIN, PROFILE, RECORD, STRICT, TUNE, Setup
from servers.vllm.fat_binaries import drop_unused_kernels

FLAGS = """
    --load-format dummy --skip-tokenizer-init --worker-cls probe.Worker --max-model-len 1024
    --gpu-memory-utilization 0.04 --kv-cache-memory-bytes 1000000000 --max-num-batched-tokens 2048
    --disable-uvicorn-access-log
"""
BREAKABLE = {"VLLM_USE_BREAKABLE_CUDAGRAPH": "1"}  # no torch.compile; vLLM's default for DeepSeek-V4
# Above 256 tokens vLLM gives shared experts no stream of their own, so larger graphs would only cost time.
FORKED_SIZES = "--max-cudagraph-capture-size 256"
FEW_SIZES = "--max-num-seqs 8"


class VLLM(Server):
    PACKAGE = "vllm"
    RELEASE = "0.35.0"
    FOLDER = Path(__file__).resolve().parent
    LEFT_OUT = (
        *("vllm/vllm-rs", "vllm/_rust_*", "vllm/*/static/*.js"),
        *("vllm/_flashmla*", "vllm/_flashkda*", "vllm/_deepselect*", "vllm/_qutlass*", "vllm/*/_vllm_fa2_C*"),
        *("vllm/third_party/deep_gemm/*", "vllm/third_party/fmha_sm100/*", "vllm/vllm_flash_attn/cute/*"),
        # Kernel settings for other GPUs.
        *("vllm/*/device_name=*", "vllm/*,device_name=[!N]*", "vllm/*,device_name=NVIDIA_[!H]*"),
        *("mistral_common/data/*", "pycountry/locales/*", "tvm_ffi/3rdparty/*"),
        *("*/include/*", "*/tests/*", "*.a", "*.c", "*.cpp", "*.pyi"),
    )
    SETUPS = (
        Setup("deepseek-v3", "deepseek-v3", (PLAIN, CONTROL, INLANE, RECORD, STRICT), variables=BREAKABLE),
        Setup("qwen3-moe", "qwen3-moe", flags=FORKED_SIZES, is_compiled=True),
        Setup(
            "marked",
            "qwen3-moe",
            (RECORD,),
            flags=FEW_SIZES,
            variables=BREAKABLE,
            is_timed=False,
            is_marked=True,
        ),
        Setup("checked", "deepseek-v3", (EAGER,), flags=FEW_SIZES, variables=BREAKABLE, is_timed=False),
        # Both expand int8 weights into one scratch buffer, but `stray` does so on the default stream.
        Setup(
            "scratch",
            "qwen3",
            (PLAIN, INLANE),
            flags=FEW_SIZES,
            variables={**BREAKABLE, "PROBE_SCRATCH": "correct"},
            is_timed=False,
        ),
        Setup(
            "stray",
            "qwen3",
            (PLAIN, INLANE, RECORD),
            flags=FEW_SIZES,
            variables={**BREAKABLE, "PROBE_SCRATCH": "stray"},
            is_timed=False,
            corrected="scratch",
        ),
    )
    TUNED_SETUPS = (
        Setup("deepseek-v3", "deepseek-v3", (PLAIN, CONTROL, TUNE, PROFILE), "--max-num-seqs 16", BREAKABLE),
        Setup("qwen3-moe", "qwen3-moe", (PLAIN, CONTROL, TUNE), "--max-num-seqs 16", is_compiled=True),
    )
    CAPTURE_LINE = r"probe: capture took ([\d.]+) s"
    # One prompt at a time, since vLLM batches several by when they arrive, which changes the last bits.
    QUESTIONS = ((1, 1, 24), (1, 13, 24), (1, 60, 24), (1, 200, 24))

    @staticmethod
    def shrink(packages):
        drop_unused_kernels(packages / "vllm")

    def arguments(self):
        profiler = {
            "profiler": "torch",
            "torch_profiler_dir": str(self.traces),
            "torch_profiler_with_stack": False,
            "torch_profiler_dump_cuda_time_total": False,
        }
        return [
            *("-m", "vllm.entrypoints.cli.main", "serve", self.FOLDER / "models" / self.setup.model),
            *("--host", HOST, "--port", str(self.port), "--profiler-config", json.dumps(profiler)),
            *FLAGS.split(),
        ]

    def variables(self):
        return {
            "VLLM_HOST_IP": HOST,
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_SERVER_DEV_MODE": "1",
            "VLLM_USE_FLASHINFER_SAMPLER": "0",
            "VLLM_USE_DEEP_GEMM": "0",
            "VLLM_DISABLE_COMPILE_CACHE": "1",
            "VLLM_USE_LAYERNAME": "0",
        }

    def is_up(self):
        try:
            self.request("health")
        except OSError:
            return False
        return True

    def generate(self, prompts, tokens, **options):
        sampling = {"temperature": 0, "max_tokens": tokens, "ignore_eos": True}
        body = {"prompt": prompts, "return_token_ids": True, **sampling, **options}
        return json.loads(self.request("v1/completions", body))["choices"]

    def answer(self, prompts, tokens):
        choices = self.generate(prompts, tokens, logprobs=1, return_tokens_as_token_ids=True)
        return [Answer(choice["token_ids"], choice["logprobs"]["token_logprobs"]) for choice in choices]

    def start_trace(self):
        self.request("start_profile", {})
