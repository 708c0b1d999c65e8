"""Custom operators whose kernels show nothing of what they do. Their tensors lie in the stand-in's memory."""

import ctypes
import importlib
import traceback
from contextlib import contextmanager
from ctypes import c_uint64

import torch
from torch import nn

import inlane
from correct.programs.device import pointers_to
from support.lab import main, mangled
from support.torch_lab import CUDAGraph, graph, kernel, lab

_library = torch.library.Library("schemas", "DEF")
UNTYPED, TYPED = lab.closed_function("closed"), lab.closed_function(mangled("typed"))
streams = [lab.main]


def launch(*tensors, function=UNTYPED):
    """The stand-in writes the first of three pointers, and reads the others."""
    pointers = [*(tensor.data_ptr() for tensor in tensors), *[lab.zero] * 3][:3]
    values = [*map(c_uint64, (*pointers, 1, 0))]
    lab.cu.cuLaunchKernel(function, *(1,) * 6, 0, streams[-1], pointers_to(values), None)


def tensors(count):
    rooms = ((ctypes.c_char * 64).from_address(lab.buffer(value + 1, 64)) for value in range(count))
    return [torch.frombuffer(room, dtype=torch.float32) for room in rooms]


def operator(schema, function):
    name = _library.define(schema)
    _library.impl(schema.partition("(")[0], function, "CPU")
    return getattr(torch.ops.schemas, name)


into = operator("into(Tensor(a!) out, Tensor x) -> ()", launch)


@contextmanager
def capturing():
    with inlane.label_modules(nn.Identity()), graph(captured := CUDAGraph()):
        yield
    captured.replay()


@contextmanager
def on_the_side():
    streams.append(lab.side)
    yield
    streams.pop()


def forms():
    """Captures a graph for each way to state and call an operator, and for each kind of tensor."""
    out, x, y = tensors(3)

    def returning(result):
        return lambda x: launch(out, x) or result

    def raises(out, x):
        launch(out, x)
        raise KeyError

    def caught():
        try:
            operator("raises(Tensor(a!) out, Tensor x) -> ()", raises)(out, x)
        except KeyError:
            return

    operator("two.first(Tensor(a!) out, Tensor x) -> ()", launch)
    two = operator("two.second(Tensor x, Tensor(a!) out, int n) -> ()", lambda x, out, n: launch(out, x))
    listed = operator(
        "listed(Tensor[] xs, Tensor? absent, *, Tensor(a!) out) -> ()", lambda xs, _, out: launch(out, *xs)
    )
    twice = operator("twice(Tensor(a!) out, Tensor x) -> ()", lambda *both: launch(*both) or launch(*both))
    outer = operator("outer(Tensor(a!) out, Tensor x) -> ()", lambda out, x: launch(y, x) or into(out, y))
    anything = operator("anything(Tensor(a!) out, Any x) -> Tensor", lambda out, x: launch(out, x) or x)
    calls = {
        "packet": lambda: into(out, x),
        "overload by keywords": lambda: into.default(x=x, out=out),
        "list": lambda: listed([x, y], None, out=out),
        "result": lambda: operator("fresh(Tensor x) -> Tensor", returning(out))(x),
        "results": lambda: operator("pair(Tensor x) -> (int, Tensor)", returning((1, out)))(x),
        "returned argument": lambda: operator("same(Tensor x) -> Tensor", returning(x))(x),
        "returned as Any": lambda: anything(out, x),
        "in place": lambda: into(out, out),
        "view of the output": lambda: into(out, out[8:]),
        "all marked": lambda: operator("unknown(Tensor(a!) out, Tensor(b!) x) -> ()", launch)(out, x),
        "transposed, and with gaps": lambda: into(out.view(4, 4).t(), x[::2]),
        "named overload": lambda: two.second(x, out, 1),
        "chosen overload": lambda: two(x, out, 1),
        "raises": caught,
        "two kernels": lambda: twice(out, x),
        "nested": lambda: outer(out, x),
        "after the call": lambda: (operator("idle(Tensor x) -> ()", lambda x: None)(x), launch(out, x)),
    }
    for name, call in calls.items():
        with inlane.graph_label(name), capturing():
            call()


def beside(first, second):
    with capturing():
        lab.wait(lab.side, lab.main)
        first()
        with on_the_side():
            second()
        lab.wait(lab.main, lab.side)


def slices(end):
    """One call writes from the eighth element on, while another reads up to `end`."""
    shared, out, x = tensors(3)
    beside(lambda: into(shared[8:], x), lambda: into(out, shared[:end]))


def readers_without_const():
    shared, first, second = tensors(3)
    reads = operator("reads(Tensor x, Tensor y) -> ()", lambda *both: launch(*both, function=TYPED))
    beside(lambda: reads(shared, first), lambda: reads(shared, second))


def unmarked_write():
    """Returns a counter that a launch updates once, beside a race on another buffer."""
    counter, shared, out, x = tensors(4)
    counts = operator("counts(Tensor counter) -> ()", lambda counter: launch(counter, counter))
    beside(lambda: (counts(counter), into(shared, x)), lambda: into(out, shared))
    return lab.read(counter.data_ptr())


def what_a_program_sees():
    """Returns the functions that a subclass was asked for, and whether PyTorch is left as it was."""
    asked, (out, x) = [], tensors(2)

    class Watchful(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            asked.append(str(function))
            return super().__torch_function__(function, types, arguments, options)

    kinds = torch._ops.OpOverload, torch._ops.OpOverloadPacket
    before = [dict(vars(kind)) for kind in kinds]
    with inlane.label_modules(nn.Identity()), capturing():
        into(out, x.as_subclass(Watchful))
    return asked, before == [dict(vars(kind)) for kind in kinds]


def overlapping_blocks():
    first, second = (inlane.label_modules(nn.Identity()) for _ in range(2))
    first.close()
    out, x = tensors(2)
    with second, graph(CUDAGraph()):
        into(out, x)


def traced_and_lazy():
    """Returns the code that torch.jit.trace makes, and whether a lazy clone stays lazy."""
    lazy = torch._lazy_clone(torch.ones(4))
    with capturing():
        code = torch.jit.trace(lambda x: kernel(x, "traced") + 1, torch.ones(4), check_trace=False).code
        operator("ignores(Tensor x) -> ()", lambda _: launch())(lazy)
    return code, torch._C._is_cow_tensor(lazy)


def shortcuts():
    """Returns whether each call passed the dispatcher by, and whether the closures are as they were."""
    from inlane._live.library import preloaded_api
    from inlane.servers._capturing import module_labels
    from support.released import with_doubles

    with_doubles("sglang", "sglang.srt.utils.custom_op")
    with_doubles("vllm", "vllm.utils.torch_utils")
    importlib.import_module("vllm.utils.torch_version").is_torch_equal_or_newer = lambda _: False
    logging = importlib.import_module("sglang.kernels.kernel_api_logging")
    logging.debug_torch_op, logging._KERNEL_API_LOG_LEVEL = lambda _, name: getattr(torch.ops.sglang, name), 0
    sglang = importlib.import_module("sglang.srt.utils.custom_op")
    vllm = importlib.import_module("vllm.utils.torch_utils")
    torch.Tensor.is_cuda = True
    (out, x), direct = tensors(2), []

    def function(out: torch.Tensor, x: torch.Tensor) -> None:
        direct.append(not any("_ops.py" in frame.filename for frame in traceback.extract_stack()))
        launch(out, x)

    modules = module_labels(nn.Identity(), preloaded_api(), is_compiled=False)
    modules.install().close()  # The operators' modules are only imported after a first capture.
    layers = importlib.import_module("sglang.srt.layers"), importlib.import_module("vllm.layers")
    layers[0].eager = sglang.register_custom_op(function, op_name="eager", mutates_args=["out"])
    layers[0].lazy = sglang.register_custom_op(function, op_name="lazy", mutates_args=["out"], eager=False)
    layers[1].bypassed = vllm.eager_bypass_custom_op("into", function, _library)
    closures = layers[0].eager, layers[0].lazy.real_impl, layers[1].bypassed
    with torch.no_grad(), modules.install(), graph(CUDAGraph()):
        for call in (layers[0].eager, layers[0].lazy, layers[1].bypassed):
            call(out, x)
    return direct, [any(cell.cell_contents is function for cell in one.__closure__) for one in closures]


if __name__ == "__main__":
    main(globals())
