"""Runs released SGLang and vLLM with and without inlane, and compares answers, lanes, labels and costs.

    PYTHONPATH=tests python -m servers [sglang] [vllm]

It needs one Hopper GPU, and Python 3.12 with PyTorch 2.11 for CUDA 13 and transformers 5.17. Each server is
fetched from PyPI into an archive, once. For a GPU machine with no network, make the archives elsewhere with
--pack, and copy them. The exit status is 1 if a server fails, answers differ, a decode graph is above its
width, or labels are missing or wrong.
"""

import argparse
import importlib.util
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from servers import verdict
from servers.archive import PYTHON_VERSION, archive_name, pack
from servers.measure import keep_graphs, measure, say
from servers.report import report
from servers.setups import fitting, select
from servers.sglang.server import SGLang
from servers.vllm.server import VLLM
from servers.workspace import Workspace

KINDS = {kind.PACKAGE: kind for kind in (SGLang, VLLM)}
BUILD = Path(__file__).resolve().parents[2] / "build" / "servers"


def absolute(text):
    return Path(text).resolve()


def make_parser():
    parser = argparse.ArgumentParser(
        "python -m servers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    setups = sorted({setup.name for kind in KINDS.values() for setup in kind.SETUPS + kind.TUNED_SETUPS})
    add("servers", nargs="*", metavar="SERVER", help="sglang or vllm; by default both")
    add("--pack", action="store_true", help="only make the archives, which needs no GPU")
    add("--tune", action="store_true", help="run other setups, which try --tune and --profile")
    add("--archives", type=absolute, default=BUILD, metavar="DIR", help="by default build/servers")
    add("--out", type=absolute, default=BUILD, metavar="DIR", help="gets a folder of results for each server")
    add("--wheel", type=absolute, metavar="FILE", help="the inlane to test; by default the installed one")
    add("--only", action="append", choices=setups, metavar="SETUP", help=f"any of: {', '.join(setups)}")
    add("--patience", type=float, default=300, metavar="SECONDS", help="for a server's start (300)")
    add("--timing", type=float, default=30, metavar="SECONDS", help="spent on rounds of timing (30)")
    return parser


def what_is_missing(wheel):
    """What would make every server fail, or None."""
    if not shutil.which("nvidia-smi"):
        return "an NVIDIA GPU; without one, only --pack works"
    if "{}.{}".format(*sys.version_info) != PYTHON_VERSION or not importlib.util.find_spec("torch"):
        return f"Python {PYTHON_VERSION} with PyTorch"
    if not (wheel.is_file() if wheel else importlib.util.find_spec("inlane")):
        return "inlane; install it, or name a wheel that exists with --wheel"
    return None


def describe_gpu():
    """Returns its name with the driver's version, and its free memory in GiB."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.free", "--format=csv,noheader,nounits"]
    name, driver, free_mib = subprocess.check_output(query, text=True).splitlines()[0].rsplit(", ", 2)
    return f"{name}, driver {driver}", int(free_mib) / 1024


def compare(kind, wanted, archive, options):
    """Prints the report of one kind of server, and returns whether it passed."""
    gpu, free_gib = describe_gpu()
    setups = fitting(wanted, free_gib)
    left_out = "".join(
        f"\nNot run: {setup.name}, which does not fit in {free_gib:.0f} GiB. Try it alone, with --only."
        for setup in wanted
        if setup not in setups
    )
    if not setups:
        print(left_out)
        return False
    out = options.out / kind.PACKAGE
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="servers-", ignore_cleanup_errors=True) as folder:
        say(f"unpacking {archive.name}")
        workspace = Workspace(Path(folder))
        workspace.prepare(archive, options.wheel, kind.preparations(setups, workspace))
        title = (
            f"{kind.PACKAGE} {kind.RELEASE} with {workspace.inlane('--version').strip()} on {gpu}{left_out}"
        )
        results = measure(kind, setups, workspace, out, options.patience, options.timing)
        text = report(title, results)
        print(f"\n{text}\n", flush=True)
        (out / "report.md").write_text(f"{text}\n")
        keep_graphs(workspace, out)
    say(f"the results, logs, traces and recordings are in {out}")
    return not verdict.problems(results)


def main(arguments=None):
    parser = make_parser()
    options = parser.parse_args(arguments)
    if unknown := set(options.servers) - set(KINDS):
        parser.error(f"{unknown.pop()} is not a server; choose from {', '.join(KINDS)}")
    kinds = [KINDS[name] for name in options.servers or KINDS]
    plans = [
        (kind, setups)
        for kind in kinds
        if (setups := select(kind.TUNED_SETUPS if options.tune else kind.SETUPS, options.only))
    ]
    if not plans:
        parser.error("the server has none of these setups")
    if not options.pack and (missing := what_is_missing(options.wheel)):
        parser.error(f"this needs {missing}")

    passed = True
    for kind, setups in plans:
        archive = options.archives / archive_name(kind)
        if options.pack or not archive.exists():
            say(f"packing {archive}")
            pack(kind, archive)
        if not options.pack:
            passed &= compare(kind, setups, archive, options)
    return 0 if passed else 1


def interrupt_once(*_):
    """A time limit then stops the servers too, and still leaves a report. `timeout` signals twice."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, interrupt_once)
    sys.exit(main())
