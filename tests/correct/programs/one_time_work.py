"""Work that goes to the default stream during a capture on purpose, and must run only once.

It has finished before the first replay, so nothing races. Each case returns what it got and what it wants.
"""

from ctypes import byref, c_uint64

from correct.programs.device import DEFAULT_STREAM, Device, Mix
from support import cuda
from support.lab import main, mix


def one_initialisation():
    device = Device()
    count, counter = Mix(device, "count"), device.buffer(99)
    with device.capturing():
        device.cu.cuMemsetD32Async(counter, 1, 1, DEFAULT_STREAM)
        count(device.main, counter, counter)
    device.replay(times=2)
    return device.read(counter), mix(mix(1))


def lazy_zero_per_layer():
    """Three layers share a statistics buffer. Each clears it on its own first call."""
    device = Device()
    count, statistics = Mix(device, "count"), device.buffer(99)
    with device.capturing():
        for _ in range(3):
            device.cu.cuMemsetD32Async(statistics, 0, 1, DEFAULT_STREAM)
            count(device.main, statistics, statistics, salt=1)
    device.replay(times=4)
    wanted = 0
    for _ in range(3 * 4):
        wanted = mix(wanted, salt=1)
    return device.read(statistics), wanted


def lazy_seed_per_layer():
    """Two dropout layers share one generator state. Each seeds it on its first call. No draw may repeat."""
    device = Device()
    seed, advance, draw = (Mix(device, name) for name in ("seed_state", "advance", "draw"))
    state, masks = device.buffer(), [device.buffer(), device.buffer()]
    with device.capturing():
        for mask in masks:
            seed(DEFAULT_STREAM, state, salt=1234)
            advance(device.main, state, state)
            draw(device.main, mask, state)
    executable, draws = device.instantiate(), []
    for _ in range(3):
        device.replay(executable)
        draws += map(device.read, masks)
    return len(set(draws)), len(draws)


def placeholder_inputs():
    """A dummy fill of the static input precedes each captured step. The real input comes before a replay."""
    device = Device()
    gemm, x = Mix(device, "gemm"), device.buffer()
    outputs, dummies = [device.buffer(), device.buffer()], [device.buffer(1), device.buffer(2)]
    with device.capturing():
        for output, dummy in zip(outputs, dummies, strict=True):
            device.cu.cuMemcpyAsync(x, dummy, 4, DEFAULT_STREAM)
            gemm(device.main, output, x)
    executable = device.instantiate()
    device.write(x, 9)
    device.replay(executable)
    return [device.read(output) for output in outputs], [mix(9)] * 2


def _merge_adapters(captures):
    """Two layers share their weights. On its first call, each merges an adapter into them in place."""
    device = Device()
    merge, gemm = Mix(device, "merge", in_place=True), Mix(device, "gemm")
    weights, outputs = device.buffer(5), [device.buffer(), device.buffer()]
    layers, executables = [(output, device.buffer(n + 1)) for n, output in enumerate(outputs)], []
    for part in [layers] if captures == 1 else [layers[:1], layers[1:]]:
        with device.capturing():
            for output, adapter in part:
                merge(DEFAULT_STREAM, weights, adapter)
                gemm(device.main, output, weights)
        executables.append(device.instantiate())
    merged = device.read(weights)
    for executable in executables:
        device.replay(executable)
    return [device.read(output) for output in outputs], [mix(merged)] * 2


def adapters_merged_in_place():
    return _merge_adapters(1)


def adapters_merged_in_place_piecewise():
    return _merge_adapters(2)


def adapters_merged_and_then_converted():
    """As above, but the layers read a converted copy. PyTorch's `add_` takes its buffer twice, like this."""
    device = Device()
    add, convert, gemm = (Mix(device, name) for name in ("add", "convert", "gemm"))
    master, weights, y = device.buffer(5), device.buffer(), device.buffer()
    adapters = [device.buffer(1), device.buffer(2)]
    with device.capturing():
        for adapter in adapters:
            add(DEFAULT_STREAM, master, master, adapter)
            convert(DEFAULT_STREAM, weights, master)
            gemm(device.main, y, weights)
    device.replay(times=2)
    return device.read(master), mix(mix(5, 1), 2)


def state_advanced_by_a_triton_kernel():
    """Each layer loads a shared state on its first call. Only the PTX shows that the graph advances it."""
    device = Device()
    load, advance = Mix(device, "load"), Mix(device, "advance", typed=False)
    state, step, seeds = device.buffer(), device.buffer(), [device.buffer(1), device.buffer(2)]
    with device.capturing():
        for seed in seeds:
            load(DEFAULT_STREAM, state, seed)
            advance(device.main, state, state, step)
    device.replay()
    return device.read(state), mix(mix(mix(2)))


def baseline_of_state_that_a_triton_kernel_advances():
    """Each layer saves its state on its first call, as a baseline that must not move with that state."""
    device = Device()
    save, compare, advance = Mix(device, "save"), Mix(device, "compare"), Mix(device, "advance", typed=False)
    baseline, y, step = device.buffer(), device.buffer(), device.buffer()
    states = [device.buffer(1), device.buffer(2)]
    with device.capturing():
        for state in states:
            save(DEFAULT_STREAM, baseline, state)
            compare(device.main, y, baseline)
            advance(device.main, state, state, step)
    device.replay(times=2)
    return device.read(y), mix(mix(2))


def _prime_one_graph_each(device, buffer, sources, output, stream=DEFAULT_STREAM):
    """Each capture converts its own source into the buffer, which its graph then reads."""
    convert, gemm = Mix(device, "convert"), Mix(device, "gemm")
    graphs = []
    for source in sources:
        with device.capturing():
            convert(stream, buffer, source)
            gemm(device.main, output, buffer)
        graphs.append(device.graph)
    return graphs


def example_input_per_batch_size():
    """Two batch sizes share a static input. The real input comes after a replay that only warms up."""
    device = Device()
    x, y = device.buffer(), device.buffer()
    graphs = _prime_one_graph_each(device, x, [device.buffer(1), device.buffer(2)], y)
    executables, outputs = list(map(device.cu.instantiate, graphs)), []
    device.replay(executables[0])
    for executable in executables:
        device.write(x, 9)
        device.replay(executable)
        outputs.append(device.read(y))
    return outputs, [mix(9)] * 2


def _input_loaded_by_an_earlier_graph(graphs_before):
    """As above, but a graph that was captured before any stray loads the real input."""
    device = Device()
    x, y, real, load = device.buffer(), device.buffer(), device.buffer(9), Mix(device, "load")
    for target in [y] * graphs_before + [x]:
        with device.capturing():
            load(device.main, target, real)
        loader = device.cu.instantiate(device.graph)
    graphs = _prime_one_graph_each(device, x, [device.buffer(1), device.buffer(2)], y)
    executables = list(map(device.cu.instantiate, graphs))
    device.replay(loader)
    device.replay(executables[0])
    return device.read(y), mix(mix(9))


def input_loaded_by_the_first_graph():
    return _input_loaded_by_an_earlier_graph(0)


def input_loaded_by_one_of_many_graphs():
    return _input_loaded_by_an_earlier_graph(40)


def _primed(stream=DEFAULT_STREAM):
    """Returns the device, the input, the output, the examples and the executables."""
    device = Device()
    x, y, examples = device.buffer(), device.buffer(), [device.buffer(1), device.buffer(2)]
    graphs = _prime_one_graph_each(device, x, examples, y, device.side if stream == "side" else stream)
    return device, x, y, examples, list(map(device.cu.instantiate, graphs))


def example_input_on_its_own_stream():
    device, x, y, _, executables = _primed("side")
    device.write(x, 9)
    device.replay(executables[0])
    return device.read(y), mix(9)


def adapter_switch():
    """Each graph was captured while another adapter was made active. Serving chooses one, and replays."""
    device, active, y, adapters, executables = _primed()
    Mix(device, "convert")(device.main, active, adapters[1])
    device.replay(executables[0])
    return device.read(y), mix(mix(2))


def closed_loader_after_an_eager_check():
    device, x, y, examples, executables = _primed()
    for example in examples:
        device.launch("convert", device.main, x, example)
        device.launch("gemm", device.main, y, x)
    device.launch("load", device.main, x, device.buffer(9), typed=False)
    device.replay(executables[0])
    return device.read(y), mix(mix(9))


def closed_loader_in_a_graph_with_its_own_stray():
    device, x, y, _, executables = _primed()
    real, counter = device.buffer(9), device.buffer()
    device.function("load")
    with device.capturing():
        device.cu.cuMemsetD32Async(counter, 0, 1, DEFAULT_STREAM)
        device.launch("load", device.main, x, real, typed=False)
    device.replay()
    device.replay(executables[0])
    return device.read(y), mix(mix(9))


def input_written_during_another_capture():
    device, x, y, _, executables = _primed()
    other, z = Mix(device, "other"), device.buffer()
    with device.capturing():
        device.cu.cuMemsetD32Async(x, 9, 1, device.side)
        other(device.main, z)
    device.replay(executables[0])
    return device.read(y), mix(9)


def old_checkpoint_dropped_after_a_replay():
    device = Device()
    weights, y, staging = device.buffer(), device.buffer(), device.buffer(2)
    old, new = _prime_one_graph_each(device, weights, [device.buffer(1), staging], y)
    executable = device.replay(device.cu.instantiate(new))
    device.cu.cuGraphDestroy(old)
    device.write(staging, 77)
    device.replay(executable)
    return device.read(y), mix(mix(2))


def recapture_for_a_new_checkpoint():
    """Weights are converted on first use. The first graph is never launched, and the staging is reused."""
    device = Device()
    weights, y, staging = device.buffer(), device.buffer(), device.buffer(2)
    old, new = _prime_one_graph_each(device, weights, [device.buffer(1), staging], y)
    executable = device.cu.instantiate(new)
    device.cu.cuGraphDestroy(old)
    device.write(staging, 77)
    device.replay(executable)
    return device.read(y), mix(mix(2))


def lazy_load_then_hot_update():
    """Two layers load their tied weights on first use. Later the server updates the weights in place."""
    device = Device()
    gemm, checkpoint, weights = Mix(device, "gemm"), device.buffer(5), device.buffer()
    outputs = [device.buffer(), device.buffer()]
    with device.capturing():
        for output in outputs:
            device.cu.cuMemcpyAsync(weights, checkpoint, 4, DEFAULT_STREAM)
            gemm(device.main, output, weights)
    executable = device.replay()
    device.write(weights, 7)
    device.replay(executable)
    return [device.read(output) for output in outputs], [mix(7)] * 2


def snapshot_before_first_replay():
    """A hook saves a state the first time that it sees it, to roll the warm-up replays back afterwards."""
    device = Device()
    step, state, saved = Mix(device, "step"), device.buffer(5), device.buffer()
    with device.capturing():
        step(device.main, state, state)
        device.cu.cuMemcpyAsync(saved, state, 4, DEFAULT_STREAM)
    device.replay(times=3)
    return device.read(saved), 5


def calibration_on_first_use():
    """A static scale comes from the example input, once. The host even waits for it, in a relaxed capture."""
    device = Device()
    norm, amax, quantize = (Mix(device, name) for name in ("norm_in_place", "amax", "quantize"))
    x, scale, output = device.buffer(3), device.buffer(), device.buffer()
    with device.capturing(cuda.RELAXED):
        norm(device.main, x, x)
        amax(DEFAULT_STREAM, scale, x)
        device.cu.cuStreamSynchronize(DEFAULT_STREAM)
        quantize(device.main, output, x, scale)
    device.write(x, 4)
    device.replay()
    return device.read(output), mix(mix(4), mix(3))


def run_while_recording():
    """A runtime does the first steps on the default stream, while it records the same calls for later."""
    device = Device()
    step, state = Mix(device, "step"), device.buffer(1)
    with device.capturing():
        for _ in range(2):
            step(device.main, state, state)
            step(DEFAULT_STREAM, state, state)
    device.replay()
    return device.read(state), mix(mix(mix(mix(1))))


def fallback_after_refused_capture():
    """Tries a capture on a blocking stream, checks every status, and runs eagerly if anything fails."""
    device = Device(blocking=True)
    fill, gemm = Mix(device, "fill_table"), Mix(device, "gemm")
    table, output, is_filled = device.buffer(), device.buffer(), False

    def step():
        nonlocal is_filled
        is_filled = is_filled or fill.status(DEFAULT_STREAM, table, salt=5) == 0
        if is_filled:
            gemm(device.main, output, table)

    device.cu.cuStreamBeginCapture_v2(device.main, cuda.GLOBAL)
    step()
    graph = c_uint64()
    if device.cu.status("cuStreamEndCapture", device.main, byref(graph)):
        step()
    else:
        device.replay(device.cu.instantiate(graph.value))
    return device.read(output), mix(5)


def _init_module_unloaded(layers):
    """The module of a one-time kernel is unloaded after the capture, which does not contain that kernel."""
    device = Device()
    fill, gemm = Mix(device, "jit_fill_table"), Mix(device, "gemm")
    table, output = device.buffer(), device.buffer()
    with device.capturing():
        for _ in range(layers):
            fill(DEFAULT_STREAM, table, salt=5)
            gemm(device.main, output, table)
    device.cu.cuModuleUnload(fill.module)
    device.replay()
    device.cu.cuGraphDestroy(device.graph)
    return device.read(output), mix(5)


def init_module_unloaded_one_layer():
    return _init_module_unloaded(1)


def init_module_unloaded_two_layers():
    return _init_module_unloaded(2)


if __name__ == "__main__":
    main(globals())
