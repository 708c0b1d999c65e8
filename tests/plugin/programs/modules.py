"""Programs that load their kernels in each of the driver's ways, and capture one launch of each."""

import tempfile
from ctypes import addressof, c_uint32, c_uint64, c_void_p, create_string_buffer, memset
from importlib.resources import files
from pathlib import Path

from support import cuda
from support.lab import LEGACY, Lab, main, mangled

CUBINS = Path(__file__).parents[2] / "data" / "cubins"
MIX = (files("inlane._demo") / "mix.ptx").read_text()
NO_OPTIONS = (None, None, 0, None, None, 0)


def load(cu, how, image):
    """Returns a module or a library. The image is gone by then."""
    memory = create_string_buffer(image)
    with tempfile.NamedTemporaryFile() as file:
        file.write(image)
        file.flush()
        arguments = {
            "cuModuleLoadData": (memory,),
            "cuModuleLoadDataEx": (memory, 0, None, None),
            "cuModuleLoad": (file.name.encode(),),
            "cuLibraryLoadData": (memory, *NO_OPTIONS),
            "cuLibraryLoadFromFile": (file.name.encode(), *NO_OPTIONS),
        }
        code = cu.new(how, *arguments[how])
    memset(memory, 0, len(image))
    return code


def find(cu, code, name, steps):
    for step in steps:
        if "Enumerate" in step:
            code = cu.new(step, 1, code)
        else:
            code = cu.new(
                step, code, *[name.encode()] * (step in ("cuModuleGetFunction", "cuLibraryGetKernel"))
            )
    return code


def launch(lab, function, stream, *buffers):
    """The last two values are for Triton's hidden parameters."""
    values = [*map(c_uint64, buffers), c_uint32(1), c_uint32(1), c_uint64(0), c_uint64(0)]
    config = cuda.LaunchConfig((1, 1, 1, 128, 1, 1), 0, stream, None, 0)
    lab.cu.cuLaunchKernelEx(config, function, (c_void_p * 7)(*map(addressof, values)), None)


def capture(lab, functions):
    buffers = [lab.buffer() for _ in range(3)]
    with lab.capturing():
        for function in functions:
            launch(lab, function, lab.main, *buffers)
    lab.instantiate()


def from_text(how, steps, route):
    lab = Lab(route=route)
    capture(lab, [find(lab.cu, load(lab.cu, how, MIX.encode()), "mix", steps)])


def two_fills(how, steps, route, in_place):
    """Two strays fill one buffer from different sources."""
    lab, name = Lab(route=route), mangled("fill")
    text = MIX.replace(".entry mix", f".entry {name}").replace("[b]", "[out]" if in_place else "[b]")
    fill = find(lab.cu, load(lab.cu, how, text.encode()), name, steps)
    shared, y, *sources = (lab.buffer() for _ in range(4))

    def layers():
        for source in sources:
            launch(lab, fill, LEGACY, shared, source, source)
            lab.launch("gemm", lab.main, y, shared)

    layers()  # loads the kernels
    with lab.capturing():
        layers()
    lab.instantiate()


def node_before_two_fills(how, steps, route, writes, context="the stream's"):
    """The node is captured while inlane has no reason yet to look at launches."""
    lab = Lab(route=route)
    current = lab.cu.context if context == "the stream's" else 0
    if context == "another":
        current = lab.cu.new("cuCtxCreate_v2", 0, 0)
        lab.cu.new("cuCtxPopCurrent_v2")
    function = find(lab.cu, load(lab.cu, how, MIX.encode()), "mix", steps)
    shared, y, spare, *sources = (lab.buffer() for _ in range(5))

    def step():
        lab.launch("gemm", lab.main, y, spare)
        lab.cu.cuCtxSetCurrent(current)
        launch(lab, function, lab.main, shared if writes else y, shared, spare)
        assert lab.cu.new("cuCtxGetCurrent") == current
        lab.cu.cuCtxSetCurrent(lab.cu.context)
        for source in sources:
            lab.launch("fill", LEGACY, shared, source)
            lab.launch("gemm", lab.main, y, shared)

    step()  # loads the kernels
    with lab.capturing():
        step()
    lab.instantiate()


def node_by_hand():
    """The node names a library's kernel, for which the program never asks for a function."""
    lab = Lab()
    kernel = find(lab.cu, load(lab.cu, "cuLibraryLoadData", MIX.encode()), "mix", ["cuLibraryGetKernel"])
    values = [*(c_uint64(lab.buffer()) for _ in range(3)), c_uint32(1), c_uint32(1)]
    arguments = (c_void_p * 5)(*map(addressof, values))
    params = cuda.KernelParams(None, (1,) * 6, 0, addressof(arguments), None, kernel, lab.cu.context)
    graph = lab.cu.new("cuGraphCreate", 0)
    lab.cu.new("cuGraphAddKernelNode_v2", graph, None, 0, params)
    lab.cu.instantiate(graph)


def long_text(padding):
    lab = Lab()
    module = load(lab.cu, "cuModuleLoadData", (MIX + " " * padding).encode())
    capture(lab, [find(lab.cu, module, "mix", ["cuModuleGetFunction"])])


def from_cubins(how, names):
    """Returns false on a GPU that cannot load them."""
    lab = Lab()
    if not lab.cu.is_standin and lab.cu.attribute(cuda.COMPUTE_CAPABILITY_MAJOR) != 9:
        return False
    modules = {name: load(lab.cu, how, (CUBINS / f"{name}.cubin").read_bytes()) for name in names}
    capture(lab, [find(lab.cu, module, name, ["cuModuleGetFunction"]) for name, module in modules.items()])
    return True


def namesakes():
    """The second kernel writes `a` in place of `out`. The third is loaded once the first has gone."""
    lab = Lab()
    swapped = MIX.replace("u64 out, .param .u64 a", "u64 a, .param .u64 out")
    opaque = MIX.replace(".reg .pred", ".reg .v2 .u32 %vector;\n  .reg .pred")

    def mix_of(text):
        module = load(lab.cu, "cuModuleLoadData", text.encode())
        return module, lab.cu.new("cuModuleGetFunction", module, b"mix")

    (module, first), (_, second) = mix_of(MIX), mix_of(swapped)
    capture(lab, [first, second])
    lab.cu.cuModuleUnload(module)
    capture(lab, [mix_of(opaque)[1], second])


if __name__ == "__main__":
    main(globals())
