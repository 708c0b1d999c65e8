"""The preload's manners: beside other preloads, across fork and exec, and where there is no CUDA."""

import re
import sys

import pytest

from support.processes import BUILT, DRIVERS, ROOT, VARIANT, run, run_python, summaries

LIBRARY = VARIANT.library
REWRITE = "p = layered(cu); e = cu.instantiate(p.graph); p.check(e)\n"
ONE_REWRITE = [(1, 1, 0, 13, 3)]


@pytest.mark.skipif(bool(VARIANT.sanitizer), reason="a sanitizer has a runtime library")
def test_it_needs_only_the_c_library():
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", run(["readelf", "-d", LIBRARY]).stdout))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}


def test_it_exports_only_its_hooks_and_its_c_interface():
    table = re.findall(
        r"^(ENTRY|PTSZ|PTDS) ?\((\w+), (\w*),", (ROOT / "plugin/intercept/entry_points.def").read_text(), re.M
    )
    hooks = {name + suffix + ("" if form == "ENTRY" else f"_{form.lower()}") for form, name, suffix in table}
    exported = {line.split()[-1] for line in run(["nm", "-D", "--defined-only", LIBRARY]).stdout.splitlines()}
    assert exported == hooks | {
        "dlsym",
        "inlane_api",
        "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
    }


def test_a_process_without_cuda_sees_no_change(tmp_path):
    code = """
import ctypes, os
names = "cuGetProcAddress", "cuGraphLaunch", "cuserid", "malloc"
found = [hasattr(ctypes.CDLL(None), name) for name in names]
print(found, len(os.listdir("/proc/self/task")), os.listdir("/proc/self/fd"))
print("libcuda" in open("/proc/self/maps").read())
"""
    options = {"INLANE_OUT": tmp_path / "out", "INLANE_PASSES": "nonsense", "INLANE_LOG": "debug"}
    plain, preloaded = (
        run([sys.executable, "-c", code], preload=preload, **options) for preload in (False, True)
    )
    threads = "" if VARIANT.emulator else "1 "  # the emulator has threads of its own
    assert plain.stdout.startswith(f"[False, False, True, True] {threads}")
    assert (preloaded.stdout, preloaded.stderr) == (plain.stdout, "")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_program_linked_to_the_driver(driver):
    plain, preloaded = (
        run([BUILT / "fork_join"], driver=driver, preload=preload) for preload in (False, True)
    )
    assert plain.stdout == "result: 40 20 20\n"
    assert preloaded.stdout == plain.stdout + "predicted lanes: 21 -> 2\n"


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("order", [1, -1], ids=["inlane first", "inlane last"])
def test_beside_a_preload_that_uses_rtld_next(driver, order):
    preloads = [LIBRARY, BUILT / "libnext_preload.so"][::order]
    result = run([BUILT / "fork_join"], driver=driver, preload=preloads)
    assert result.stdout.endswith("21 -> 2\n")
    assert result.stderr.count("next_preload: cuMemAlloc_v2") == 1
    assert result.stderr.count("next_preload: cuGraphInstantiateWithFlags") == 1

    result = run_python(
        f"import os; assert os.getppid() > 0; cu = Cuda('cuda13'); {REWRITE}", driver=driver, preload=preloads
    )
    assert "next_preload: getppid" in result.stderr
    assert summaries(result) == ONE_REWRITE


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("order", [1, -1], ids=["inlane first", "inlane last"])
def test_beside_a_preload_that_also_hooks_dlsym(driver, order):
    result = run_python(REWRITE, driver=driver, preload=[LIBRARY, BUILT / "libdlsym_preload.so"][::order])
    assert result.stderr.count("dlsym_preload: cuGraphInstantiateWithFlags") == 1
    assert summaries(result) == ONE_REWRITE


@pytest.mark.parametrize("driver", DRIVERS)
def test_workers_that_are_forked_or_execed(driver, tmp_path):
    work = f"from support.cuda import Cuda; from support.program import layered; cu = Cuda(); {REWRITE}"
    code = f"""
import ctypes, os, sys
ctypes.CDLL("libcuda.so.1").cuGraphLaunch
if os.fork() == 0:
    exec({work!r})
    sys.exit()
assert os.wait()[1] == 0
exec({work + "p.check(e)"!r})
os.execv(sys.executable, [sys.executable, "-c", {work!r}])
"""
    result = run([sys.executable, "-c", code], driver=driver, preload=True, INLANE_OUT=tmp_path)
    assert summaries(result) == ONE_REWRITE * 3
    assert len(list(tmp_path.iterdir())) == 3  # two of them from one pid


def test_a_forked_child_starts_afresh():
    code = """
import inlane, os, sys
if os.fork() == 0:
    sys.exit(inlane.totals().seen)
assert os.wait()[1] == 0
"""
    assert summaries(run_python(REWRITE + code, preload=True)) == ONE_REWRITE


def test_a_newer_cuda_with_the_same_signatures_is_served():
    result = run_python(
        f"cu = Cuda('cuda13'); cu._version = 14000; {REWRITE}", preload=True, STANDIN_VERSION=14000
    )
    assert summaries(result) == ONE_REWRITE


@pytest.mark.parametrize("route", ["cuda13", "dlsym"])
def test_an_unknown_signature_stays_unwrapped_and_stops_rewriting(route):
    code = f"""
cu = Cuda({route!r}); cu._version = 14000
cu.status("cuGraphNodeSetEnabled_v2", 0, None, None)
p = layered(cu); e = cu.instantiate(p.graph)
cu.cuGraphNodeSetEnabled_v2(0, e, p.steps[1].node)
p.steps[1].enabled = False
p.check(e)
"""
    result = run_python(code, preload=True, STANDIN_VERSION=14000)
    assert "a form of cuGraphNodeSetEnabled that inlane cannot wrap" in result.stderr
    assert summaries(result) == [(1, 0, 1, 13, 13)]


@pytest.mark.parametrize("checks", ["", 1], ids=["default", "checks"])
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_program_may_capture_as_a_thread_or_the_process_ends(driver, checks):
    result = run([BUILT / "late_capture"], driver=driver, preload=True, INLANE_STRICT=checks)
    assert result.stdout.split() == ["right"] * 4
