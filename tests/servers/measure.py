"""Runs all servers of one kind on the GPU at once. Only what is timed takes turns."""

import gzip
import itertools
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

from servers import lanes
from servers.archive import compress
from servers.layers import check_layers
from servers.results import LOADS, Recordings
from servers.server import HOST, make_prompts
from servers.setups import RECORD, TUNE

FIRST_PORT = 18000  # below those that the system hands out, which the servers also use
PROMPT_LENGTH = 12
TRACED_TOKENS = 12
STEPS_TO_SETTLE = 550
BEGAN = time.monotonic()


def say(text):
    print(
        f"[{time.monotonic() - BEGAN:3.0f} s] {text}\n", end="", flush=True
    )  # one write, as threads share it


def free_ports():
    """Yields the first of two free ports in a row."""
    for port in itertools.count(FIRST_PORT, 2):
        try:
            with socket.create_server((HOST, port)), socket.create_server((HOST, port + 1)):
                pass
        except OSError:
            continue
        yield port


def start(server, patience_s):
    server.launch()
    server.wait_until_up(patience_s)
    server.read_capture_times()
    say(f"{server.result.name} is up")


def ask(server):
    answers = []
    for batch, length, tokens in server.QUESTIONS if server.setup.has_answers else ():
        new = server.answer(make_prompts(batch, length), tokens)
        # Empty answers would be equal everywhere.
        if [(len(one.tokens), len(one.logprobs)) for one in new] != [(tokens, tokens)] * batch:
            raise RuntimeError(f"it did not give {tokens} tokens for each of {batch} prompts")
        answers += new
    server.result.answers = answers


def warm_up(server):
    """Compiles the kernels that the timed requests need."""
    for batch in {load.batch for load in LOADS}:
        server.generate(make_prompts(batch, PROMPT_LENGTH), 4)


def settle(server):
    """Sends the longest timed requests until --tune has made its choice, which depends on the context."""
    tokens = max(load.tokens for load in LOADS)
    for batch in {load.batch for load in LOADS}:
        for _ in range(0, STEPS_TO_SETTLE, tokens):
            server.generate(make_prompts(batch, PROMPT_LENGTH), tokens)


def read_memory(server):
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = [line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()]
    # Inside some containers the GPU's processes are not listed, or have no figure.
    used = [int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit() and server.owns(int(row[0]))]
    server.result.memory_mib = sum(used) or None


def time_decode(server):
    for load in LOADS:
        prompts = make_prompts(load.batch, PROMPT_LENGTH)
        for _ in range(load.repeats):
            started = time.perf_counter()
            server.generate(prompts, load.tokens)
            rate = load.batch * load.tokens / (time.perf_counter() - started)
            server.result.tokens_per_s.setdefault(load.name, []).append(round(rate, 1))


def start_trace(server):
    server.start_trace()


def run_traced_steps(server):
    server.generate(make_prompts(1, PROMPT_LENGTH), TRACED_TOKENS)


def finish_trace(server):
    server.stop_trace()
    result = server.result
    result.traced_lanes, result.step_us = lanes.read_trace(
        server.workspace.inlane, lanes.find_trace(server.traces)
    )


def read_recordings(server):
    folder = server.recordings
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    counts = json.loads(server.workspace.run_module("count_labels", folder))
    server.result.recordings = Recordings(size, **counts)
    server.result.decode_graphs = lanes.read_decode_graphs(server.workspace.inlane, folder)


def annotate(server):
    annotated = server.traces / "annotated.json.gz"
    server.workspace.inlane("annotate", lanes.find_trace(server.traces), server.recordings, "-o", annotated)
    events = json.loads(gzip.decompress(annotated.read_bytes()))["traceEvents"]
    server.result.layers = check_layers(events, server.count_layers())


def attempt(step, server, *arguments):
    """A server that fails is stopped and skips all later steps. The others go on."""
    if server.result.error:
        return
    try:
        step(server, *arguments)
    except Exception as error:
        server.result.error = server.result.error or f"{step.__name__}: {type(error).__name__}: {error}"
        say(f"{server.result.name} failed ({server.result.error})")
        server.stop()


def run_steps(servers, pool, save, patience_s, timing_s):
    def at_once(step, chosen=servers):
        list(pool.map(partial(attempt, step), chosen))

    def start_and_ask(server):
        attempt(start, server, patience_s)
        if server not in tuned:
            attempt(ask, server)
        attempt(warm_up, server)

    # A search needs the GPU to itself, and the answers must come from what it chose.
    tuned = [server for server in servers if server.result.mode == TUNE]
    at_once(start_and_ask)
    for server in tuned:
        attempt(settle, server)
    at_once(ask, tuned)
    at_once(read_memory)
    save()

    say("timing")
    timed = [server for server in servers if server.setup.is_timed]
    end = time.monotonic() + timing_s
    while time.monotonic() < end and not all(server.result.error for server in timed):
        for server in timed:
            attempt(time_decode, server)
        timed.reverse()  # so that no server always follows the same one
    save()

    # Tracing comes last, since a profiler slows its process for good.
    say("tracing")
    at_once(start_trace)
    for server in servers:
        attempt(run_traced_steps, server)
    at_once(finish_trace)
    save()

    say("reading the recordings")
    recorded = [server for server in servers if server.result.mode == RECORD]
    at_once(read_recordings, recorded)
    at_once(annotate, [server for server in recorded if server.setup.is_marked])


def measure(kind, setups, workspace, out, patience_s, timing_s):
    """Returns a Result for each mode of each setup, and keeps them in `out` with all that they came from."""
    ports = free_ports()
    servers = [kind(setup, mode, next(ports), workspace) for setup in setups for mode in setup.modes]

    def save():
        """Called after each stage, so that a run that is killed still leaves what it has."""
        for server in servers:
            if server.process:
                result = server.result
                result.graphs_seen, result.graphs_rewritten = lanes.read_summary(server.read_log())
                result.findings, result.proven = lanes.read_findings(server.read_log())
                result.tuning = lanes.read_tuning(server.read_log())
                result.windows = lanes.read_windows(server.read_log())
        (out / "results.json").write_text(json.dumps([asdict(server.result) for server in servers]))
        compress(workspace.logs, out / "logs.tar.xz")

    say(f"starting {len(servers)} servers")
    with ThreadPoolExecutor(len(servers)) as pool:
        try:
            run_steps(servers, pool, save, patience_s, timing_s)
        except KeyboardInterrupt:
            for server in servers:
                server.result.error = server.result.error or "the run was interrupted"
        finally:
            for server in servers:
                server.stop()
    for server in servers:
        if server.process:
            server.process.wait()
    save()
    return [server.result for server in servers]


def keep_graphs(workspace, out):
    compress(workspace.traces, out / "traces.tar.xz")
    for folder in workspace.recordings.iterdir():
        compress(folder, out / f"recordings-{folder.name}.tar.xz")
