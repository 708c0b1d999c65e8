"""The findings of a run, with their repeats folded."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inlane._console import console
from inlane._core import Finding, Recording
from inlane._text import counted, printable


@dataclass
class Folded:
    """One finding, over all the recordings that have it."""

    finding: Finding
    where: str
    suppressed: bool
    files: list[Path] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return {
            **json.loads(self.finding.to_json()),
            "suppressed": self.suppressed,
            "files": list(map(str, self.files)),
        }


def fold_findings(recordings: Iterable[tuple[Path, Recording]], suppress: Sequence[str]) -> list[Folded]:
    """Faults that still stand come first, and certain ones before suspected ones."""
    folded: dict[tuple[object, ...], Folded] = {}
    for file, recording in recordings:
        for finding in recording.findings:
            suppressed = finding.suppressed or finding.matches(suppress)
            key = (finding.key, finding.certain, finding.repaired, suppressed)
            if key in folded:
                folded[key].finding = folded[key].finding.with_repeat(finding)
            else:
                folded[key] = Folded(finding, recording.source.where(), suppressed)
            folded[key].files.append(file)
    return sorted(folded.values(), key=lambda entry: (entry.finding.repaired, not entry.finding.certain))


def print_findings(findings: Sequence[Folded], suppressed: int) -> None:
    out = console()
    for entry in findings:
        more = len(entry.files) - 1
        others = f" and {counted(more, 'more recording')}" if more else ""
        for line in entry.finding.message(entry.where + others):
            out.print(printable(line), soft_wrap=True)
        out.print()
    repaired = sum(entry.finding.repaired for entry in findings)
    out.print(f"{counted(len(findings), 'finding')} ({repaired} repaired), and {suppressed} suppressed.")
