"""Runs correct programs. Each must hold without inlane, and so it must hold with inlane."""

from importlib.util import find_spec

import pytest

from support.cases import run_case
from support.processes import SUMMARY, TESTS

_PASSES = {"plain": "", "default": "", "join-adjacent": "+join-adjacent"}
plain_and_default = pytest.mark.parametrize("mode", ["plain", "default"])
every_mode = pytest.mark.parametrize("mode", list(_PASSES))
needs_cupy = pytest.mark.skipif(find_spec("cupy") is None, reason="needs cupy")
needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="needs torch")


def run_program(program, case, mode, driver="real", variables=None, **options):
    outcome = run_case(
        TESTS / "correct" / "programs" / f"{program}.py",
        case,
        driver,
        preload=mode != "plain",
        record=False,
        variables={"INLANE_PASSES": _PASSES[mode], **(variables or {})},
        **options,
    )
    assert "INLANE_PASSES" not in outcome.log, "inlane did not accept the list of passes"
    return outcome


def assert_holds(program, case, mode, driver="real", *, rewritten=False, **options):
    """With `rewritten`, the default passes may not make the case hold by leaving its graph alone."""
    __tracebackhide__ = True
    outcome = run_program(program, case, mode, driver, **options)
    if "skip" in outcome.value:
        pytest.skip(outcome.value["skip"])
    got, wanted = outcome.value
    assert got == wanted, f"{case} got {got}, not {wanted}"
    if rewritten and mode == "default":
        _, graphs_rewritten, *_ = SUMMARY.findall(outcome.log)[-1]
        assert int(graphs_rewritten) > 0, "inlane left the graph alone"
