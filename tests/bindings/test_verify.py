"""inlane.verify, on graphs made through the Driver API."""

from functools import partial

import pytest

import inlane
from inlane._live.buffers import flatten, range_of
from support.cases import run_case
from support.processes import DRIVERS, TESTS

case = partial(run_case, TESTS / "bindings" / "programs" / "races.py", record=False)


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("driver", DRIVERS)
def test_it_names_the_planted_pair_among_800_nodes(driver, preload):
    found = case("planted", driver, preload=preload, faulty=True).value
    assert (found["size"], found["result"], found["nodes"]) == (800, "race", found["planted"])
    assert "shared_expert" in found["message"]
    assert found["restored"]


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_clears_the_corrected_graph(driver):
    found = case("planted", driver, faulty=False).value
    assert (found["result"], found["complete"], found["restored"]) == ("clear", True, True)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_node_that_varies_by_itself_is_no_race(driver):
    assert case("varying", driver).value == ["nondeterministic", [1]]


@pytest.mark.parametrize("driver", DRIVERS)
def test_scratch_keeps_an_old_result_from_hiding_a_race(driver):
    assert case("early_read", driver).value == ["clear", "race"]


@pytest.mark.parametrize("driver", DRIVERS)
def test_bad_requests_are_refused_with_their_cause(driver):
    causes = [
        "no output",
        "not all device or pinned memory",
        "graph is null",
        "allocation nodes",
        "not in device",
        "both reads and writes",
    ]
    for message, cause in zip(case("refusals", driver).value, causes, strict=True):
        assert cause in message


def test_buffers_come_in_many_forms():
    def array(**more):
        return type(
            "Array", (), {"__cuda_array_interface__": {"data": (64, False), "typestr": "<f4", **more}}
        )()

    buffers = flatten(
        {"a": [(8, 16), None], "b": (array(shape=(2, 3)), array(shape=(2, 3), strides=(32, 4)))}
    )
    assert list(map(range_of, buffers)) == [(8, 16), (64, 24), (64, 44)]
    with pytest.raises(TypeError, match="not str"):
        inlane.declare_scratch("weights")
    with pytest.raises(ValueError, match="by position"):
        inlane.declare_kernel("expand", reads=[-1])
