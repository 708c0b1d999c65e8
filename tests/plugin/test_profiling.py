"""`inlane run --profile`, on the stand-in driver with a stand-in CUPTI."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.cli import as_json, inlane
from support.processes import BUILT, INLANE, ROOT, TESTS, VARIANT, run

PROGRAM = TESTS / "plugin" / "programs" / "profiled.py"
CUPTI = BUILT / "standin_cupti" / "libcupti.so.13"
DETACHED = {"attachments": 1, "attached": 0, "kinds": 0, "subscribed": 0}


def profiled(
    out: Path, case: str, variables: dict | None = None, status: int = 0, **options: object
) -> tuple:
    """Returns the case's value and the log."""
    settings = {"INLANE_OUT": out, "INLANE_PROFILE": 1, "INLANE_CUPTI": CUPTI} | (variables or {})
    result = run(
        [sys.executable, PROGRAM, case, json.dumps(options)], preload=True, status=status, **settings
    )
    assert "went ahead unchanged" not in result.stderr
    return json.loads(result.stdout or "null"), result.stderr


def steps_in(out: Path) -> dict[str, dict]:
    return {step["label"]: step for step in as_json("profile", out)["steps"]}


def times(rows: list[dict]) -> dict[str, float]:
    return {row["name"]: round(row["us"], 1) for row in rows}


def traces_in(out: Path) -> list[Path]:
    return list(out.glob("*.inlane-trace.json.gz"))


@pytest.fixture(scope="module")
def base(tmp_path_factory: pytest.TempPathFactory) -> Path:
    out = tmp_path_factory.mktemp("base")
    _, log = profiled(out, "plain", {"RANK": 3})
    assert f'timed 12 launches of "decode bs=1"; see `inlane profile {out}`' in log
    return out


def test_the_folder_gives_modules_and_slack(base: Path) -> None:
    [step] = as_json("profile", base)["steps"]
    assert (step["label"], step["rank"], step["count"], step["notes"]) == ("step[decode bs=1]", 3, 12, [])
    assert times(step["modules"]) == {
        "layers.*.mlp": 200,
        "layers.*.norm": 20,
        "(outside graphs)": 5,
        "layers.*.clear": 4,
    }
    assert {branch["first"]: round(branch["slack_us"]) for branch in step["branches"]}["layers.*.gate"] == 70


def test_other_commands_see_only_the_recordings(base: Path) -> None:
    shown = as_json("show", base)
    assert ([graph["origin"] for graph in shown["graphs"]], shown["unread"]) == (["capture"], [])
    [trace] = traces_in(base)
    assert len(as_json("show", trace)["graphs"]) == 12
    assert as_json("profile", trace, base) == as_json("profile", base)


@pytest.mark.parametrize(
    ("delay", "changes"), [({"mlp_us": 120}, {"layers.*.mlp": 40}), ({"gate_us": 50}, {})]
)
def test_a_delay_only_shows_on_the_critical_path(
    base: Path, tmp_path: Path, delay: dict, changes: dict
) -> None:
    profiled(tmp_path, "plain", **delay)
    [change] = as_json("diff", base, tmp_path)["times"]
    assert {name: us for name, us in times(change["changes"]).items() if us} == changes
    inlane("diff", base, tmp_path, "--max-slowdown", "10us", status=len(changes))


def test_only_the_last_run_of_a_folder_counts(base: Path, tmp_path: Path) -> None:
    shutil.copytree(base, tmp_path, dirs_exist_ok=True)
    profiled(tmp_path, "plain", {"INLANE_RUN": "later"}, mlp_us=150)
    assert times(steps_in(tmp_path)["step[decode bs=1]"]["modules"])["layers.*.mlp"] == 300
    _, log = profiled(tmp_path, "plain", {"INLANE_RUN": "latest"}, times=5)
    assert "--profile timed nothing, since no step was launched more than 20 times" in log
    assert "its last run has no times" in inlane("profile", tmp_path, status=2)
    assert f"Times were not compared, since {tmp_path} has none" in inlane("diff", base, tmp_path)


def test_cupti_is_only_there_for_the_window(tmp_path: Path) -> None:
    before, during, after = profiled(tmp_path, "states")[0]
    assert before == DETACHED | {"attachments": 0}
    assert during == {"attachments": 1, "attached": 1, "kinds": 5, "subscribed": 0}
    assert after == DETACHED


def test_results_are_the_same_and_without_the_option_nothing_is_loaded(tmp_path: Path) -> None:
    without, log = profiled(tmp_path, "plain", {"INLANE_PROFILE": ""})
    assert (without["loaded"], traces_in(tmp_path), "profile" in log) == (False, [], False)
    assert profiled(tmp_path, "plain")[0] == without | {"loaded": True}


@pytest.mark.parametrize("label", ["piecewise tokens=8", ""])
def test_segments(tmp_path: Path, label: str) -> None:
    profiled(tmp_path, "plain", label=label, segments=5)
    [step] = as_json("profile", tmp_path)["steps"]
    assert (step["count"], times(step["modules"])["layers.*.mlp"]) == ((12, 1000) if label else (60, 200))


def test_a_later_step_gets_a_window_and_warm_ups_get_none(tmp_path: Path) -> None:
    attachments, log = profiled(tmp_path, "two_steps")
    assert (attachments, len(traces_in(tmp_path))) == (2, 1)
    assert 'timed 13 launches of "decode bs=128" and 1 more step;' in log
    steps = steps_in(tmp_path)
    assert {
        label: (step["count"], times(step["modules"])["layers.*.mlp"]) for label, step in steps.items()
    } == {
        "step[decode bs=1]": (24, 200),
        "step[decode bs=128]": (1, 1200),
    }
    assert (
        steps["step[decode bs=128]"]["between_us"] is None
    )  # the pause between windows is no wait for the host


@pytest.mark.parametrize(("how", "status"), [("exits", 0), ("killed", -signal.SIGKILL)])
def test_a_window_that_is_not_full_is_written(tmp_path: Path, how: str, status: int) -> None:
    profiled(tmp_path, "ends", status=status, how=how)
    assert steps_in(tmp_path)["step[decode bs=1]"]["count"] == 5


def test_work_that_still_runs_at_exit_is_left_out(tmp_path: Path) -> None:
    _, log = profiled(tmp_path, "ends", how="exits", gate_us=4_000_000)
    assert ("CUPTI gave no whole step's times" in log, traces_in(tmp_path)) == (True, [])


def test_the_host_does_not_wait_for_a_slow_gpu(tmp_path: Path) -> None:
    assert profiled(tmp_path, "slow_gpu")[0]
    step = steps_in(tmp_path)["step[decode bs=1]"]
    assert (step["count"], step["limit"]) == (12, "GPU")


def test_cupti_neither_comes_nor_goes_during_a_capture(tmp_path: Path) -> None:
    assert profiled(tmp_path, "beside_captures")[0] == [0, 1, 1, 0]


def test_a_step_may_run_between_its_window_and_the_detach(tmp_path: Path) -> None:
    assert profiled(tmp_path, "launched_before_the_detach")[0] == DETACHED


def test_threads_share_one_window(tmp_path: Path) -> None:
    state, log = profiled(tmp_path, "on_four_threads")
    assert (state, log.count("inlane: timed ")) == (DETACHED, 1)


def test_ranks_are_compared_with_their_like(tmp_path: Path) -> None:
    for name, delays in ("old", (100, 200)), ("new", (100, 210)):
        for rank, mlp_us in enumerate(delays):
            profiled(tmp_path / name, "plain", {"RANK": rank, "INLANE_RUN": name}, mlp_us=mlp_us)
    changes = as_json("diff", tmp_path / "old", tmp_path / "new")["times"]
    assert {one["name"]: (one["by"], round(one["us"])) for one in changes} == {
        "step[decode bs=1], rank 0": ("module", 0),
        "step[decode bs=1], rank 1": ("module", 20),
    }


def test_a_forked_child_leaves_the_window_to_its_parent(tmp_path: Path) -> None:
    status, log = profiled(tmp_path, "forks")
    assert (status, log.count("timed"), len(traces_in(tmp_path))) == (7, 1, 1)


@pytest.mark.parametrize(("after", "gives_way"), [(0, True), (25, True), (50, False)])
def test_another_profiler_keeps_its_trace(tmp_path: Path, after: int, gives_way: bool) -> None:
    state, log = profiled(tmp_path, "other_profiler", after=after)
    assert state["attached"] and state["subscribed"] and state["kinds"]
    assert state["bytes"] >= 41 * 7 * 224  # a record for each kernel
    assert (log.count("inlane gives way"), len(traces_in(tmp_path))) == (gives_way, not gives_way)


def test_an_old_cupti_is_not_detached(tmp_path: Path) -> None:
    states, log = profiled(tmp_path, "states", {"STANDIN_CUPTI_VERSION": 22})
    assert (states[-1], log.count("CUPTI stays attached")) == (DETACHED | {"attached": 1}, 1)
    assert steps_in(tmp_path)["step[decode bs=1]"]["count"] == 12


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"INLANE_CUPTI": "/no/libcupti.so"}, "/no/libcupti.so: cannot open shared object file"),
        ({"INLANE_CUPTI": "libm.so.6"}, "cuptiGetVersion. Set INLANE_CUPTI to the path of libcupti.so"),
        ({"STANDIN_CUPTI_VERSION": 140000}, "only knows the records of CUPTI 12.4 to 13.x"),
        ({"STANDIN_CUPTI_FAIL": "cuptiSubscribe"}, "error 15 (CUPTI_ERROR_NOT_INITIALIZED)"),
        ({"INLANE_OUT": ""}, "INLANE_PROFILE needs INLANE_OUT"),
    ],
)
def test_a_fault_takes_one_line_and_the_program_goes_on(
    tmp_path: Path, variables: dict, message: str
) -> None:
    _, log = profiled(tmp_path, "plain", variables)
    assert (log.count(message), traces_in(tmp_path)) == (1, []), log


def test_a_start_that_fails_leaves_cupti_detached(tmp_path: Path) -> None:
    states, log = profiled(tmp_path, "states", {"STANDIN_CUPTI_FAIL": "cuptiActivityEnable"})
    assert (states[-1], log.count("--profile stops: cuptiActivityEnable failed")) == (DETACHED, 1)


@pytest.mark.parametrize(("after", "count"), [("0", 12), ("35", 5), ("-1", 12)])
def test_the_warm_up_can_be_chosen(tmp_path: Path, after: str, count: int) -> None:
    _, log = profiled(tmp_path, "plain", {"INLANE_PROFILE_AFTER": after})
    assert steps_in(tmp_path)["step[decode bs=1]"]["count"] == count
    assert ("is not a number of launches. Using 20." in log) == (after == "-1")


@pytest.mark.skipif(not VARIANT.is_ordinary, reason="it moves the ordinary library")
@pytest.mark.parametrize("place", ["nvidia/cuda_cupti/lib", "toolkit/extras/CUPTI/lib64", "elsewhere"])
def test_cupti_is_found_beside_the_package_or_in_the_toolkit(tmp_path: Path, place: str) -> None:
    if (
        subprocess.run(
            [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcupti.so.12')"],
            capture_output=True,
            env={},
        ).returncode
        == 0
    ):
        pytest.skip("the loader finds a real CUPTI 12")
    for folder, file, name in (place, CUPTI, "libcupti.so.12"), ("inlane", VARIANT.library, "libinlane.so"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / name).symlink_to(file)
    log = run(
        [sys.executable, PROGRAM, "plain", "{}"],
        preload=[tmp_path / "inlane" / "libinlane.so"],
        INLANE_OUT=tmp_path / "out",
        INLANE_PROFILE=1,
        CUDA_HOME=tmp_path / "toolkit",
        STANDIN_VERSION=12080,
    ).stderr
    assert (
        "Run `pip install nvidia-cuda-cupti-cu12`" if place == "elsewhere" else "timed 12 launches"
    ) in log


@pytest.mark.skipif(not VARIANT.is_ordinary, reason="the command preloads the ordinary library")
def test_the_option(tmp_path: Path) -> None:
    command = ["--", sys.executable, PROGRAM, "plain", "{}"]
    assert "--profile needs --out" in run([*INLANE, "run", "--profile", *command], status=2).stderr
    run([*INLANE, "run", "--profile", "--out", tmp_path, *command], INLANE_CUPTI=CUPTI)
    assert "layers.*.mlp" in inlane("profile", tmp_path)


def header_folders() -> list[Path]:
    """Those of the toolkit, of NVIDIA's wheels, and of INLANE_TEST_CUPTI_HEADERS, which colons separate."""
    wheels = spec.submodule_search_locations or [] if (spec := find_spec("nvidia")) else []
    folders = [
        *(Path("/usr/local/cuda", part) for part in ("include", "extras/CUPTI/include")),
        *(folder for root in wheels for folder in Path(root).glob("*/include")),
        *map(Path, filter(None, os.environ.get("INLANE_TEST_CUPTI_HEADERS", "").split(":"))),
    ]
    return [folder for folder in folders if (folder / "cupti_activity.h").exists()]


@pytest.mark.parametrize("folder", header_folders() or [None], ids=str)
def test_the_records_match_cuptis_headers(folder: Path | None) -> None:
    if folder is None:
        pytest.skip("needs CUPTI's headers: pip install nvidia-cuda-cupti")
    newest = re.findall(
        r"^} (CUpti_Activity(Kernel|Memcpy|Memset)\d+);", (folder / "cupti_activity.h").read_text(), re.M
    )
    cuda = re.search("INLANE_CUDA_INCLUDE_DIR:.*=(.*)", (BUILT.parent / "CMakeCache.txt").read_text())[1]
    command = ["c++", "-std=c++20", "-fsyntax-only", "-I", ROOT, "-isystem", folder, "-isystem", cuda]
    names = [f"-D{kind.upper()}={name}" for name, kind in newest]
    run([*command, *names, PROGRAM.with_name("cupti_layout.cpp")], driver=None)


def test_a_graph_that_is_tuned_is_timed_once_it_has_its_choice(tmp_path: Path) -> None:
    command = [sys.executable, PROGRAM.with_name("tuning.py"), "serve", "{}"]
    settings = {"INLANE_OUT": tmp_path / "out", "INLANE_PROFILE": 1, "INLANE_CUPTI": CUPTI}
    log = run(command, preload=True, INLANE_TUNE=tmp_path / "tuning.jsonl", **settings).stderr
    assert re.findall(r"--tune made|timed 12 launches", log) == ["--tune made", "timed 12 launches"]
