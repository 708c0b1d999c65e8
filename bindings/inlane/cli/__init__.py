"""The `inlane` command."""

import io
import json
import os
import sys
from pathlib import Path

import click

from inlane import _core, _demo
from inlane._diff import compare
from inlane._files import read_files, read_recordings, read_suppressions
from inlane._graph import load_all
from inlane._live import launch
from inlane._live.library import lib_path
from inlane._text import counted, printable
from inlane.cli import _annotate, _doctor
from inlane.cli._check import fold_findings, print_findings
from inlane.cli._output import refuse_to_replace, write_file
from inlane.cli._show import findings_of, measured, print_summaries, summarise

_BAD_INPUT = 2
_PATH = click.Path(path_type=Path, readable=False)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a label may hold what the locale cannot show
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (_core.InputError, OSError) as error:
            click.echo(f"inlane: {printable(str(error))}", err=True)
            ctx.exit(_BAD_INPUT)


def _checked_passes(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> str:
    passes = ",".join(filter(None, lists))
    _core.check_passes(passes.encode(errors="backslashreplace").decode())
    return passes


class _WholeValue(click.types.StringParamType):
    """Keeps click from splitting the variable of a repeatable option at blanks."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]


_passes_option = click.option(
    "--passes",
    metavar="LIST",
    envvar="INLANE_PASSES",
    show_envvar=True,
    type=_WholeValue(),
    multiple=True,
    callback=_checked_passes,
    help="Comma-separated passes to run. +NAME and -NAME adjust the default, and none only observes. "
    "Repeated options add up.",
)


_suppress_option = click.option(
    "--suppress",
    metavar="LIST",
    multiple=True,
    help="Comma-separated keys or ids of findings to ignore, with * as in a shell. Adds to INLANE_SUPPRESS.",
)
_settings_option = click.option(
    "--settings",
    type=_PATH,
    metavar="FILE",
    envvar="INLANE_SETTINGS",
    show_envvar=True,
    help="A JSON file that declares kernels, and names findings to repair or suppress.",
)


def _patterns(variable: str, options: tuple[str, ...]) -> list[str]:
    listed = ",".join([os.environ.get(variable, ""), *options]).encode(errors="backslashreplace").decode()
    return [pattern.strip() for pattern in listed.split(",") if pattern.strip()]


_html_option = click.option(
    "--html", type=_PATH, metavar="FILE", help="Also write a report that works offline."
)


@click.group("inlane", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="inlane", message="inlane %(version)s")
def main() -> None:
    """Rewrite, repair, check and compare the CUDA graphs of an unmodified program."""


class _ListsPasses(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Passes, in the order in which they run"):
            formatter.write_dl([(name, does + " (default)" * is_on) for name, does, is_on in _core.passes()])


@main.command(cls=_ListsPasses, context_settings={"allow_interspersed_args": False})
@click.option(
    "--out",
    type=_PATH,
    metavar="DIR",
    envvar="INLANE_OUT",
    show_envvar=True,
    help="Record every graph in DIR.",
)
@_passes_option
@click.option(
    "--strict",
    is_flag=True,
    help="End a process at its first certain fault that is not repaired.  [env var: INLANE_STRICT]",
)
@click.option(
    "--repair",
    metavar="KEY",
    multiple=True,
    help="Add the strays with this finding's key to their graphs, without proof. Takes a comma-separated "
    "list, with * as in a shell. Adds to INLANE_REPAIR.",
)
@_suppress_option
@_settings_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    out: Path | None,
    passes: str,
    strict: bool,
    repair: tuple[str, ...],
    suppress: tuple[str, ...],
    settings: Path | None,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND, and every process that it starts, with inlane preloaded."""
    environment = launch.with_preload(launch.starting_environment())
    environment.pop("INLANE_PASSES", None)
    if passes:
        environment["INLANE_PASSES"] = passes
    if out is not None:
        if out.exists() and not out.is_dir():
            raise _core.InputError(f"--out: {out} is not a folder")
        environment["INLANE_OUT"] = str(out.absolute())  # workers may change their working folder
    if strict:
        environment["INLANE_STRICT"] = "1"
    if repair:
        environment["INLANE_REPAIR"] = ",".join(_patterns("INLANE_REPAIR", repair))
    if suppress:
        environment["INLANE_SUPPRESS"] = ",".join(_patterns("INLANE_SUPPRESS", suppress))
    if settings is not None:
        read_suppressions(settings)
        environment["INLANE_SETTINGS"] = str(settings.absolute())
    launch.become(command, environment)


@main.command()
@click.argument("path", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@_html_option
def show(path: Path, as_json: bool, html: Path | None) -> None:
    """Summarise a recording, a DOT dump, a profiler trace, or a folder of them."""
    refuse_to_replace([html], [path])
    summaries, other_findings, steps = [], [], []
    for found in read_files(path):
        steps += [
            {"file": str(found.file), "name": name, **measured(activity)} for name, activity in found.steps
        ]
        for recording in found.graphs:
            if recording.outcome == "no-graph":
                other_findings += findings_of(recording)
            else:
                summaries.append(summarise(found.file, recording))
    summaries.sort(key=lambda one: (one["rank"] or 0, one["pid"], one["number"] if one["pid"] else 0))
    if html is not None:
        write_file(html, compare.diff(path).to_html().encode(errors="backslashreplace"))
    if as_json:
        click.echo(json.dumps({"graphs": summaries, "other_findings": other_findings, "steps": steps}))
    else:
        print_summaries(summaries, other_findings, steps)


@main.command()
@click.argument("a", type=_PATH)
@click.argument("b", type=_PATH, required=False)
@click.option("--json", "form", flag_value="json", help="Print JSON.")
@click.option("--markdown", "form", flag_value="markdown", help="Print Markdown, for a pull request.")
@click.option("--dot", "form", flag_value="dot", help="Print DOT, for Graphviz.")
@_html_option
@click.option("--ranks", is_flag=True, help="Compare the first process of the run A with each of the others.")
@click.option(
    "--as-captured", is_flag=True, help="Compare the programs' own graphs, not what the driver got."
)
def diff(
    a: Path, b: Path | None, form: str | None, html: Path | None, ranks: bool, as_captured: bool
) -> None:
    """Compare two graphs or runs, or A before and after inlane. The exit status is 1 if they differ."""
    if ranks and b is not None:
        raise click.UsageError("--ranks takes one run.")
    if as_captured and b is None and not ranks:
        raise click.UsageError("--as-captured needs B or --ranks.")
    refuse_to_replace([html], [a, b])
    found = (
        compare.diff_ranks(a, as_captured=as_captured)
        if ranks
        else compare.diff(a, b, as_captured=as_captured)
    )
    if html is not None:
        write_file(html, found.to_html().encode(errors="backslashreplace"))
    forms = {"json": lambda: json.dumps(found.to_dict()), "markdown": found.to_markdown, "dot": found.to_dot}
    click.echo(forms.get(form or "", found.__str__)().rstrip("\n"))
    if found:
        raise SystemExit(1)


@main.command()
@click.argument("trace", type=_PATH)
@click.argument("recordings", type=_PATH)
@click.option(
    "-o", "--out", type=_PATH, metavar="OUT", required=True, help="The trace to write; .gz packs it."
)
def annotate(trace: Path, recordings: Path, out: Path) -> None:
    """Write TRACE again with each kernel's label from RECORDINGS, for Perfetto."""
    refuse_to_replace([out], [trace, recordings])
    launches, recognised, labelled = _annotate.annotate(trace, recordings, out)
    advice = "" if labelled else " Capture under inlane.label or inlane.label_modules to get labels."
    done = f"Recognised {recognised} of {launches} graph launches, and labelled {counted(labelled, 'node')}."
    click.echo(done + advice, err=True)


@main.command()
@click.argument("path", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of messages.")
@_suppress_option
@_settings_option
def check(path: Path, as_json: bool, suppress: tuple[str, ...], settings: Path | None) -> None:
    """List the findings in a recording, or a folder of them. The exit status is 1 if there are any."""
    patterns = _patterns("INLANE_SUPPRESS", suppress)
    if settings is not None:
        patterns += read_suppressions(settings)
    folded = fold_findings(read_recordings(path), patterns)
    findings = [entry for entry in folded if not entry.suppressed]
    if as_json:
        suppressed = [entry.as_json() for entry in folded if entry.suppressed]
        click.echo(
            json.dumps({"findings": [entry.as_json() for entry in findings], "suppressed": suppressed})
        )
    else:
        print_findings(findings, len(folded) - len(findings))
    if findings:
        raise SystemExit(1)


@main.command(cls=_ListsPasses)
@click.argument("file", type=_PATH)
@click.option("-o", "--out", type=_PATH, metavar="OUT", required=True, help="The recording to write.")
@_passes_option
def optimize(file: Path, out: Path, passes: str) -> None:
    """Run the passes on the graph in a recording or a DOT dump, and write a recording."""
    graphs = [graph.optimize(passes) for graph in load_all(file)]
    if len(graphs) != 1:
        raise _core.InputError(f"{file} holds {len(graphs)} graphs, and optimize takes one")
    if graphs[0].origin == "dump":
        refuse_to_replace([out], [file] * (file.suffix != ".json"))
    graphs[0].save(out)
    print_summaries([summarise(out, graphs[0]._recording)])


@main.command()
def doctor() -> None:
    """Test the installation, with a small live capture if there is a GPU."""
    if not _doctor.run():
        raise SystemExit(1)


@main.command()
def demo() -> None:
    """Show a small graph before and after, live if there is a GPU, and then DeepSeek-V4's decode step."""
    if not _demo.run():
        raise SystemExit(1)


@main.command("lib-path")
def print_lib_path() -> None:
    """Print the path of libinlane.so, for LD_PRELOAD."""
    click.echo(lib_path())
