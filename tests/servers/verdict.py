"""Compares the servers' results, and says what is wrong."""

import re
import statistics

from servers.results import find
from servers.setups import CONTROL, PLAIN, PROFILE, PROVE, RECORD, WITHOUT_INLANE

SPEED_TOLERANCE = 0.02
MOST_CAPTURE_RATIO = 1.3
LEAST_SHARE_WITH_MODULE = 0.95
MOST_RECORDED_BYTES = 30e6


def reference_of(result, results):
    """The server whose answers this one is compared with."""
    return find(results, result.setup.corrected or result.setup.name, PLAIN)


def difference(answers, expected):
    """Where the answers differ, or None if they are identical."""
    if len(answers) != len(expected):
        return f"there are {len(answers)} answers, not {len(expected)}"
    differing = [(n, a, b) for n, (a, b) in enumerate(zip(answers, expected, strict=True), 1) if a != b]
    if not differing:
        return None
    number, answer, wanted = differing[0]
    if answer.tokens != wanted.tokens:
        what, values, wanted_values = "token", answer.tokens, wanted.tokens
    else:
        what, values, wanted_values = "log-probability", answer.logprobs, wanted.logprobs
    pairs = enumerate(zip(values, wanted_values, strict=True), 1)
    position, (value, wanted_value) = next((n, pair) for n, pair in pairs if pair[0] != pair[1])
    return (
        f"{len(differing)} of {len(answers)} differ; "
        f"in answer {number}, {what} {position} is {value}, not {wanted_value}"
    )


def shows_the_fault(result):
    """Whether this server is meant to answer wrongly."""
    return result.setup.corrected is not None and result.mode in WITHOUT_INLANE


def width_of(result, results):
    """The width of the graph that was traced, which is the decode graph for one request."""
    recorded = find(results, result.setup.name, RECORD)
    graphs = recorded.decode_graphs if recorded else []
    return max((graph.width for graph in graphs if re.search(r"\bbs=1\b", graph.label)), default=None)


def answer_problems(result, results):
    reference = reference_of(result, results)
    if not result.answers or not reference or not reference.answers:
        return  # none were asked for, or a server failed, which is reported by itself
    found = difference(result.answers, reference.answers)
    if shows_the_fault(result) and not found:
        yield f"it answers as {reference.name} does, so the planted fault does not show."
    elif found and not shows_the_fault(result):
        without = ", even without inlane" if result.mode == CONTROL else ""
        yield f"its answers are not those of {reference.name}{without}: {found}."


def lane_problems(result, results):
    if result.mode in WITHOUT_INLANE:
        return
    if not result.error and not result.graphs_seen:
        yield "its log has no summary line, so inlane may not have seen its graphs."
    if above := [graph for graph in result.decode_graphs if graph.lanes > graph.width]:
        worst = max(above, key=lambda graph: graph.lanes - graph.width)
        reason = f" ({worst.reason})" if worst.reason else ""
        yield (
            f"{len(above)} of {len(result.decode_graphs)} decode graphs are above their width; "
            f'"{worst.label}" has {worst.lanes} predicted lanes for a width of {worst.width}{reason}.'
        )
    width = width_of(result, results)
    if result.decode_graphs and width is None:
        yield "no decode graph is labelled bs=1, so the traced lanes have no width to be compared with."
    if width and result.traced_lanes and result.traced_lanes > width:
        yield f"its decode step ran on {result.traced_lanes} traced lanes, for a width of {width}."


def recording_problems(result):
    if found := result.recordings:
        if unlabelled := found.graphs - found.labelled_graphs:
            yield f"{unlabelled} of its {found.graphs} graphs have no label."
        if (
            not result.setup.is_compiled
            and found.kernels_with_module < LEAST_SHARE_WITH_MODULE * found.kernels
        ):
            yield f"only {found.kernels_with_module} of its {found.kernels} kernels have a module."
        if found.bytes > MOST_RECORDED_BYTES:
            yield f"its recordings take {found.bytes / 1e6:.0f} MB."
    if layers := result.layers:
        if layers.wrong:
            yield f"annotate gave {layers.wrong} kernels a wrong layer, such as {layers.first_wrong}."
        if not layers.right:
            yield "annotate gave no kernel its layer."


def problems(results):
    """What makes the command fail."""
    found = []
    for result in results:
        failure = [f"it failed ({result.error}). Its log is in logs.tar.xz."] if result.error else []
        texts = [
            *failure,
            *answer_problems(result, results),
            *lane_problems(result, results),
            *recording_problems(result),
            *(["it proved no race."] if result.mode == PROVE and not (result.error or result.proven) else []),
            *(
                ["it timed no step."]
                if result.mode == PROFILE and not (result.error or result.windows)
                else []
            ),
        ]
        found += [f"{result.name}: {text}" for text in texts]
    return found


def speeds(result):
    """The medians of a timed server, by name. Higher is faster."""
    if not result.setup.is_timed:
        return {}
    found = {f"tokens/s in {load}": statistics.median(rates) for load, rates in result.tokens_per_s.items()}
    if result.step_us:
        found["the traced decode step"] = 1 / statistics.median(result.step_us)
    return found


def slowdowns(results):
    """Where inlane is slower than both servers without it. Timings are too noisy to fail the command."""
    found = []
    for result in results:
        plain = [one for one in results if one.setup == result.setup and one.mode in WITHOUT_INLANE]
        others = list(map(speeds, plain))
        longest = max((one.capture_s or 0 for one in plain), default=0)
        if longest and (result.capture_s or 0) > MOST_CAPTURE_RATIO * longest:
            found.append(
                f"{result.name}: its capture takes {result.capture_s / longest:.2f} times as long "
                "as that of the slower server without inlane."
            )
        for name, speed in speeds(result).items():
            slowest = min((other[name] for other in others if name in other), default=0)
            if speed < slowest * (1 - SPEED_TOLERANCE):
                found.append(
                    f"{result.name}: by {name}, it is {1 - speed / slowest:.1%} slower "
                    "than the slower server without inlane."
                )
    return found
