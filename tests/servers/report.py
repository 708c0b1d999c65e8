"""The table, with one row for each server, and the verdict below it."""

import statistics

from servers import verdict
from servers.results import BATCHES, find
from servers.setups import PLAIN

NOTHING = "-"
LEGEND = """\
Answers are tokens and log-probabilities. Memory and speed are compared with the setup's plain server, and
"control" is a second plain one. Speeds are medians. The lanes and the step's time on the GPU are traced at
batch 1; the lanes of all decode graphs are predicted from their recordings."""


def answers_cell(result, results):
    reference = verdict.reference_of(result, results)
    if not result.answers or not reference.answers:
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


def row(result, results):
    plain = find(results, result.setup.name, PLAIN)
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
        "Step (us)": median_cell(result.step_us, plain.step_us) if result.is_timed else NOTHING,
        **{
            f"Tokens/s, batch {n}": median_cell(result.tokens_per_s.get(n), plain.tokens_per_s.get(n))
            for n in BATCHES
        },
    }


def table(results):
    """As Markdown, with the columns lined up."""
    rows = [row(result, results) for result in results]
    widths = {heading: max(len(heading), *(len(one[heading]) for one in rows)) for heading in rows[0]}
    rule = {heading: "-" * width for heading, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(line[heading].ljust(width) for heading, width in widths.items()) + " |"
        for line in [{heading: heading for heading in widths}, rule, *rows]
    )


def report(title, results):
    problems = [f"FAILED: {text}" for text in verdict.problems(results)]
    notes = [f"Note: {text}" for text in verdict.slowdowns(results)]
    passed = "PASSED: the answers are identical, and every recorded decode graph is at its width."
    return "\n\n".join([title, table(results), LEGEND, "\n".join([*notes, *(problems or [passed])])])
