"""A graph whose nodes cannot safely be created again still comes down to its width."""

from correct.checks import needs_cupy, needs_torch, plain_and_default, run_program
from support.processes import needs_gpu

pytestmark = [needs_gpu, needs_torch, plain_and_default]
WIDTH = 2


def assert_lanes(lanes, mode):
    assert lanes > WIDTH if mode == "plain" else 0 < lanes <= WIDTH


@needs_cupy
def test_a_function_whose_shared_memory_limit_was_lowered(mode):
    result = run_program("awkward_graphs", "shared_memory_limit_lowered", mode).value
    assert result["kernels run"] == result["nodes"] > 0
    assert_lanes(result["lanes"], mode)


def test_a_pool_that_was_exported_for_ipc(mode):
    result = run_program("awkward_graphs", "ipc_exported_pool", mode).value
    assert result["uses the exported block"]
    assert_lanes(result["lanes"], mode)
