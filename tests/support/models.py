"""Graphs of model steps, built by hand."""

from inlane import GraphBuilder


def decode_step(layers=43, early=True, extra=(), batch=8, names=None, label="decode"):
    """Two fork/joins and eight kernels a layer. The layers in `extra` have a ninth."""
    builder = GraphBuilder(label)

    def add(name, layer, stream=0):
        builder.add(
            (names or {}).get(name, name),
            stream=stream,
            grid=batch * len(name),
            block=128,
            label=f"layers.{layer}",
        )

    for layer in range(layers):
        for first, side, main, join in [
            ("norm", "statistics", "attention", "combine"),
            ("router", "shared_expert", "experts", "add"),
        ]:
            add(first, layer)
            builder.wait(1, on=0)
            for name, stream in [(side, 1), (main, 0)][:: 1 if early else -1]:
                add(name, layer, stream)
                if name == "attention" and layer in extra:
                    add("norm", layer)
            builder.wait(0, on=1)
            add(join, layer)
    return builder.build()
