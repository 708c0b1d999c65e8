import json
import shutil
import signal
import sys
from pathlib import Path

import pytest

import inlane
from support.processes import BUILT, DRIVERS, INLANE, has_gpu, run, summaries


def test_the_help_lists_the_passes():
    text = " ".join(run([*INLANE, "run", "--help"]).stdout.split())
    assert "link-lanes changes implied edges, so that replay needs fewer streams (default)" in text
    assert "serialize[=SEED]" in text


def test_run_records_and_show_reads_the_folder(tmp_path):
    result = run(
        [*INLANE, "run", "--out", "my runs", "--", "sh", "-c", f"cd /; '{BUILT}/fork_join'"], cwd=tmp_path
    )
    assert summaries(result) == [(1, 1, 0, 21, 2)]
    [graph] = json.loads(run([*INLANE, "show", tmp_path / "my runs", "--json"]).stdout)["graphs"]
    assert (graph["label"], graph["lanes_before"], graph["lanes"], graph["forks"]) == ("fork_join", 21, 2, 20)


def test_the_option_outranks_the_variable():
    command = [*INLANE, "run", "--passes", "-link-lanes", BUILT / "fork_join"]
    assert summaries(run(command, INLANE_PASSES="link-lanes")) == [(1, 0, 0, 21, 21)]


def test_repeated_passes_add_up():
    show = ["printenv", "INLANE_PASSES"]
    command = [*INLANE, "run", "--passes", "+full-edges", "--passes", "-scratch-stream", *show]
    assert run(command, INLANE_PASSES="none").stdout == "+full-edges,-scratch-stream\n"
    spaced = "+full-edges, +serialize"
    assert run([*INLANE, "run", *show], INLANE_PASSES=spaced).stdout == spaced + "\n"


def test_repair_adds_to_its_variable():
    command = [*INLANE, "run", "--repair", "stray-work:a*", "--repair", "b, c", "printenv", "INLANE_REPAIR"]
    assert run(command, INLANE_REPAIR="first").stdout == "first,stray-work:a*,b,c\n"


@pytest.mark.parametrize(
    ("script", "status"), [("exit 7", 7), ("kill $$", -signal.SIGTERM), ("kill -PIPE $$", -signal.SIGPIPE)]
)
def test_the_commands_status_and_signals_are_kept(script, status):
    assert run([*INLANE, "run", "--", "sh", "-c", script], status=status).stderr == ""


def test_arguments_reach_the_command_as_they_are():
    arguments = ["--out", "--", "$HOME; `x` *", "", "--help"]
    assert run([*INLANE, "run", "--", "printf", "%s\n", *arguments]).stdout.splitlines() == arguments


def test_only_the_preload_is_added_to_the_environment():
    def variables(*prefix):
        lines = run([*prefix, "env", "-0"], LANG="C", LC_ALL="", LC_CTYPE="").stdout.split("\0")
        return set(lines)

    assert variables(*INLANE, "run") ^ variables() == {f"LD_PRELOAD={inlane.lib_path()}"}


def test_other_preloads_are_kept_and_ours_is_added_once():
    other = BUILT / "libnext_preload.so"
    result = run([*INLANE, "run", *INLANE, "run", "printenv", "LD_PRELOAD"], preload=[other])
    assert result.stdout == f"{other}:{inlane.lib_path()}\n"


def test_an_installation_whose_path_has_a_space(tmp_path):
    shutil.copytree(inlane.lib_path().parent, tmp_path / "my tools" / "inlane")
    result = run([sys.executable, "-m", "inlane", "run", BUILT / "fork_join"], cwd=tmp_path / "my tools")
    assert summaries(result) == [(1, 1, 0, 21, 2)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no-such-program"], "cannot run 'no-such-program': No such file or directory"),
        ([""], "cannot run ''"),
        (["--passes", "typo", "true"], 'there is no pass "typo"'),
        (["--out", __file__, "true"], "is not a folder"),
        ([], "Missing argument"),
    ],
)
def test_a_wrong_call_names_the_cause(arguments, cause):
    assert cause in run([*INLANE, "run", *arguments], status=2).stderr


def test_lib_path():
    assert Path(run([*INLANE, "lib-path"]).stdout.strip()).read_bytes().startswith(b"\x7fELF")


def lane_row(output):
    return next(line for line in output.splitlines() if line.startswith("lanes")).split()


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_live_demo(driver):
    output = run([*INLANE, "demo"], driver=driver, INLANE_DISABLE=1).stdout
    assert lane_row(output) == ["lanes", "(counted", "at", "instantiation)", "130", "3"]
    assert "The outputs are identical" in output


@pytest.mark.parametrize(
    "driver", ["standin", pytest.param("real", marks=pytest.mark.skipif(has_gpu(), reason="has a GPU"))]
)
def test_the_demo_without_a_gpu_says_so(driver):
    output = run([*INLANE, "demo"], driver=driver, STANDIN_DEVICES=0).stdout
    assert "No GPU can be used here" in output
    assert "bundled recording of a capture on an NVIDIA H100" in output
    assert lane_row(output) == ["lanes", "(predicted)", "130", "3"]
