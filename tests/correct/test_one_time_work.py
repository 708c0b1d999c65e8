"""Work that a program keeps out of its graph on purpose stays out."""

import pytest

from correct.checks import assert_holds, needs_cupy, needs_torch, plain_and_default
from support.processes import DRIVERS, needs_gpu


@plain_and_default
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(
    "case",
    [
        "one_initialisation",
        "lazy_zero_per_layer",
        "lazy_seed_per_layer",
        "placeholder_inputs",
        "adapters_merged_in_place",
        "adapters_merged_in_place_piecewise",
        "adapters_merged_and_then_converted",
        "state_advanced_by_a_triton_kernel",
        "baseline_of_state_that_a_triton_kernel_advances",
        "example_input_per_batch_size",
        "input_loaded_by_the_first_graph",
        "input_loaded_by_one_of_many_graphs",
        "example_input_on_its_own_stream",
        "adapter_switch",
        "closed_loader_after_an_eager_check",
        "closed_loader_in_a_graph_with_its_own_stray",
        "input_written_during_another_capture",
        "old_checkpoint_dropped_after_a_replay",
        "recapture_for_a_new_checkpoint",
        "lazy_load_then_hot_update",
        "snapshot_before_first_replay",
        "calibration_on_first_use",
        "run_while_recording",
        "fallback_after_refused_capture",
        "init_module_unloaded_one_layer",
        "init_module_unloaded_two_layers",
    ],
)
def test_one_time_work_runs_once(case, driver, mode):
    assert_holds("one_time_work", case, mode, driver)


@needs_gpu
@needs_torch
@plain_and_default
@pytest.mark.parametrize("case", ["lazy_histogram", pytest.param("snapshot_stays_out", marks=needs_cupy)])
def test_one_time_work_in_pytorch_runs_once(case, mode):
    assert_holds("one_time_torch", case, mode)
