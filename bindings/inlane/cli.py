"""The `inlane` command."""

import json
import os
from pathlib import Path

import click

from inlane import __version__, _core, _demo, _launch
from inlane._check import fold_findings, print_findings
from inlane._files import read_recording, read_recordings, read_suppressions
from inlane._library import lib_path
from inlane._show import findings_of, print_summaries, printable, summarise

_BAD_INPUT = 2
_PATH = click.Path(path_type=Path, readable=False)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (_core.InputError, OSError) as error:
            click.echo(f"inlane: {printable(str(error))}", err=True)
            ctx.exit(_BAD_INPUT)


def _checked_passes(_context: click.Context, _option: click.Parameter, passes: str) -> str:
    _core.check_passes(passes.encode(errors="backslashreplace").decode())
    return passes


_passes_option = click.option(
    "--passes",
    metavar="LIST",
    envvar="INLANE_PASSES",
    show_envvar=True,
    default="",
    callback=_checked_passes,
    help="Comma-separated passes to run. +NAME and -NAME adjust the default, and none only observes.",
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
    help="A JSON file that declares kernels and suppresses findings.",
)


def _patterns(options: tuple[str, ...]) -> list[str]:
    listed = (
        ",".join([os.environ.get("INLANE_SUPPRESS", ""), *options]).encode(errors="backslashreplace").decode()
    )
    return [pattern.strip() for pattern in listed.split(",") if pattern.strip()]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="inlane %(version)s")
def main() -> None:
    """Keep CUDA graph replay on few streams, with no change to the program."""


@main.command(context_settings={"allow_interspersed_args": False})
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
@_suppress_option
@_settings_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    out: Path | None,
    passes: str,
    strict: bool,
    suppress: tuple[str, ...],
    settings: Path | None,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND, and every process that it starts, with inlane preloaded."""
    environment = _launch.with_preload(_launch.starting_environment())
    environment.pop("INLANE_PASSES", None)
    if passes:
        environment["INLANE_PASSES"] = passes
    if out is not None:
        if out.exists() and not out.is_dir():
            raise _core.InputError(f"--out: {out} is not a folder")
        environment["INLANE_OUT"] = str(out.absolute())  # workers may change their working folder
    if strict:
        environment["INLANE_STRICT"] = "1"
    if suppress:
        environment["INLANE_SUPPRESS"] = ",".join(_patterns(suppress))
    if settings is not None:
        read_suppressions(settings)
        environment["INLANE_SETTINGS"] = str(settings.absolute())
    _launch.become(command, environment)


@main.command()
@click.argument("path", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def show(path: Path, as_json: bool) -> None:
    """Summarise a recording, or a folder of them."""
    summaries, other_findings = [], []
    for file, recording in read_recordings(path):
        if recording.outcome == "no-graph":
            other_findings += findings_of(recording)
        else:
            summaries.append(summarise(file, recording))
    summaries.sort(key=lambda summary: (summary["rank"] or 0, summary["pid"], summary["number"]))
    if as_json:
        click.echo(json.dumps({"graphs": summaries, "other_findings": other_findings}))
    else:
        print_summaries(summaries, other_findings)


@main.command()
@click.argument("path", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of messages.")
@_suppress_option
@_settings_option
def check(path: Path, as_json: bool, suppress: tuple[str, ...], settings: Path | None) -> None:
    """List the findings in a recording, or a folder of them. The exit status is 1 if there are any."""
    patterns = _patterns(suppress) + ([] if settings is None else read_suppressions(settings))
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


@main.command()
@click.argument("file", type=_PATH)
@click.option("-o", "--out", type=_PATH, metavar="OUT", required=True, help="The recording to write.")
@_passes_option
def optimize(file: Path, out: Path, passes: str) -> None:
    """Run the passes on the program's graph in a recording, and write a new recording."""
    recording = read_recording(file)
    recording.run_passes(passes)
    recording.save(os.fsencode(out))
    print_summaries([summarise(out, recording)])


@main.command()
def demo() -> None:
    """Show a graph's lanes before and after, live if there is a GPU."""
    if not _demo.run():
        raise SystemExit(1)


@main.command("lib-path")
def print_lib_path() -> None:
    """Print the path of libinlane.so, for LD_PRELOAD."""
    click.echo(lib_path())
