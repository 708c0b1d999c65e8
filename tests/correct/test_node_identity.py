"""By default, every node keeps its id and its attributes."""

from correct.checks import assert_holds, needs_cupy, needs_torch, plain_and_default
from support.processes import needs_gpu

pytestmark = [needs_gpu, needs_cupy, plain_and_default]


@needs_torch  # which brings CUPTI
def test_a_replayed_kernel_has_the_profiler_id_of_its_node(mode):
    assert_holds("node_identity", "profiler_ids", mode)


def test_a_kernel_keeps_the_cluster_size_that_its_function_had(mode):
    assert_holds("node_identity", "cluster_by_function", mode)
