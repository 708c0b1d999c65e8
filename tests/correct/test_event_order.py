"""Nodes that name one event keep their order."""

from correct.checks import assert_holds, every_mode, needs_cupy
from support.processes import needs_gpu

pytestmark = [needs_gpu, needs_cupy, every_mode]


def test_the_serial_event_of_nccl_covers_the_last_collective(mode):
    assert_holds("events", "nccl_serial_event", mode)


def test_an_external_wait_follows_the_record_on_another_branch(mode):
    assert_holds("events", "external_event_in_graph", mode)
