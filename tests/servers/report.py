"""The tables of the servers and of their recordings, and the verdict below them."""

import statistics

from servers import verdict
from servers.results import LOADS, Result, find
from servers.setups import PLAIN

NOTHING = "-"
LEGEND = """\
Answers are tokens and log-probabilities. Memory and speed are compared with the setup's plain server, and
"control" is a second plain one. Speeds are medians. The lanes and the step's time on the GPU are traced at
batch 1; the lanes of all decode graphs are predicted from their recordings. A burst asks for 8 tokens.
"Capture" is the server's whole phase, with its warm-ups and the compiling of kernels that the servers share.
"In captures" is only the time from each graph's capture to its instantiation."""


def answers_cell(result, results):
    reference = verdict.reference_of(result, results)
    if not result.answers or not reference or not reference.answers:
        return NOTHING
    if result is reference:
        return "reference"
    if verdict.difference(result.answers, reference.answers):
        return "differ, as planted" if verdict.shows_the_fault(result) else "DIFFER"
    return f"same as {reference.setup.name}" if result.setup.corrected else "same"


def decode_graphs_cell(graphs):
    at_width = sum(graph.lanes <= graph.width for graph in graphs)
    return f"{at_width} of {len(graphs)}" if graphs else NOTHING


def memory_cell(result, plain):
    if result.memory_mib is None:
        return NOTHING
    if result is plain or plain.memory_mib is None:
        return str(result.memory_mib)
    return f"{result.memory_mib} ({result.memory_mib - plain.memory_mib:+})"


def median_cell(values, plain_values):
    if not values:
        return NOTHING
    median = statistics.median(values)
    if values is plain_values or not plain_values:
        return f"{median:.0f}"
    return f"{median:.0f} ({median / statistics.median(plain_values):.3f}x)"


def seconds_cell(seconds, plain_seconds, is_plain):
    if not seconds:
        return NOTHING
    return (
        f"{seconds:.1f}"
        if is_plain or not plain_seconds
        else f"{seconds:.1f} ({seconds / plain_seconds:.2f}x)"
    )


def share_cell(part, whole):
    return f"{part} of {whole} ({part / whole:.1%})" if whole else NOTHING


def row(result, results):
    plain = find(results, result.setup.name, PLAIN) or Result(result.setup, PLAIN)
    return {
        "Setup": result.setup.name,
        "Mode": f"{result.mode} FAILED" if result.error else result.mode,
        "Answers": answers_cell(result, results),
        "Graphs rewritten": f"{result.graphs_rewritten} of {result.graphs_seen}"
        if result.graphs_seen
        else NOTHING,
        "Lanes": str(result.traced_lanes or NOTHING),
        "Width": str(verdict.width_of(result, results) or NOTHING),
        "Decode graphs at width": decode_graphs_cell(result.decode_graphs),
        "Memory (MiB)": memory_cell(result, plain),
        "Capture (s)": seconds_cell(result.capture_s, plain.capture_s, result is plain),
        "In captures (s)": seconds_cell(result.in_captures_s, plain.in_captures_s, result is plain),
        "Step (us)": median_cell(result.step_us, plain.step_us) if result.setup.is_timed else NOTHING,
        **{
            f"Tokens/s, {name}": median_cell(result.tokens_per_s.get(name), plain.tokens_per_s.get(name))
            for name in (load.name for load in LOADS)
        },
    }


def recordings_row(result):
    found, layers = result.recordings, result.layers
    return {
        "Setup": result.setup.name,
        "Recordings (MB)": f"{found.bytes / 1e6:.1f}",
        "Graphs with a label": share_cell(found.labelled_graphs, found.graphs),
        "Kernels with a module": share_cell(found.kernels_with_module, found.kernels)
        + (", compiled" if result.setup.is_compiled else ""),
        "Replayed kernels with the right layer": share_cell(layers.right, layers.replayed)
        if layers
        else NOTHING,
        "With a wrong layer": str(layers.wrong) if layers else NOTHING,
    }


def table(rows):
    """As Markdown, with the columns lined up."""
    widths = {heading: max(len(heading), *(len(one[heading]) for one in rows)) for heading in rows[0]}
    rule = {heading: "-" * width for heading, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(line[heading].ljust(width) for heading, width in widths.items()) + " |"
        for line in [{heading: heading for heading in widths}, rule, *rows]
    )


def report(title, results):
    problems = [f"FAILED: {text}" for text in verdict.problems(results)]
    notes = [f"Note: {text}" for text in verdict.slowdowns(results)]
    notes += [
        f"Found in {result.name}: {', '.join(result.findings)}" for result in results if result.findings
    ]
    notes += [f"Proven in {result.name}: {key}" for result in results for key in result.proven]
    notes += [f"In {result.name}: {line}" for result in results for line in result.tuning + result.windows]
    passed = "PASSED: the answers are identical, decode graphs are at their width, and the labels hold."
    servers = [row(result, results) for result in results]
    recorded = [recordings_row(result) for result in results if result.recordings]
    tables = [table(rows) for rows in (servers, recorded) if rows]
    return "\n\n".join([title, *tables, LEGEND, "\n".join([*notes, *(problems or [passed])])])
