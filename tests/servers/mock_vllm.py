"""Stands in for `vllm serve` in test_server_command.py. It answers wrongly where a stray is not repaired."""

import gzip
import json
import os
import shutil
import sys
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

launches = Counter()


def option(name):
    return sys.argv[sys.argv.index(name) + 1]


def complete(body):
    tokens, batch = body["max_tokens"], len(body["prompt"])
    launches[batch] += tokens
    if "INLANE_TUNE" in os.environ and launches[batch] - tokens <= 500 < launches[batch]:
        print(f"inlane: --tune keeps bs={batch} as captured", flush=True)
    logprobs = {"token_logprobs": [-0.5 if IS_WRONG else -0.25] * tokens}
    return {
        "choices": [{"token_ids": prompt[:1] * tokens, "logprobs": logprobs} for prompt in body["prompt"]]
    }


def write_trace():
    folder = Path(json.loads(option("--profiler-config"))["torch_profiler_dir"])
    folder.mkdir()
    order = "late" if IS_PRELOADED else "early"
    shutil.copy(DATA / f"torch_{order}.trace.json.gz", folder / "rank0.pt.trace.json.gz")
    (folder / "host.async_llm.1.pt.trace.json.gz").write_bytes(gzip.compress(b'{"traceEvents": []}'))


class Handler(BaseHTTPRequestHandler):
    def reply(self, value=None):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        self.reply()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/stop_profile":
            write_trace()
        self.reply(complete(body) if self.path == "/v1/completions" else None)


DATA = Path(os.environ["MOCK_DATA"])
IS_PRELOADED = "libinlane" in os.environ.get("LD_PRELOAD", "")
IS_WRONG = os.environ.get("PROBE_SCRATCH") == "stray" and not IS_PRELOADED
if os.environ.get("PROBE_SCRATCH") == os.environ.get("MOCK_CRASH", "") and IS_PRELOADED:
    sys.exit("a planted crash")
if IS_PRELOADED:
    print("inlane: 9 graphs seen, 1 rewritten, 0 passed through; lanes 29 -> 10 (predicted), pid 1")
print("probe: capture took 2.50 s")
Path(os.environ["PROBE_CAPTURE_TIMES"]).write_text("0.5\n0.25\n")
if out := os.environ.get("INLANE_OUT"):
    Path(out).mkdir()
    shutil.copy(os.environ["MOCK_RECORDING"], out)
HTTPServer((option("--host"), int(option("--port"))), Handler).serve_forever()
