"""Updates, node handles and user objects behave as they do without inlane."""

import pytest

from correct.checks import assert_holds, every_mode
from support.processes import DRIVERS, needs_gpu

pytestmark = every_mode


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(
    "case",
    [
        "update_three_sinks_created_in_reverse",
        "update_eight_sinks_created_in_reverse",
        "update_after_harmless_repair",
        "disabled_pinned_copies_keep_order",
        "update_and_retarget_pinned_copies",
    ],
)
def test_a_change_to_an_executable_takes_effect(case, driver, mode):
    assert_holds("updates_and_handles", case, mode, driver)


@needs_gpu
def test_a_user_object_ends_with_its_last_reference(mode):
    assert_holds("updates_and_handles", "user_object_released_from_graph", mode)
