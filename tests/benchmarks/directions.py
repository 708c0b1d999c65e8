"""Prints the share of pointers for which inlane knows whether the node reads or writes them.

PYTHONPATH=tests python -m benchmarks.directions FOLDER...

A node's pointers to one address count once. Doubtful ones, and the race check's guesses, do not count.
"""

import sys
from collections import Counter

from support.recordings import in_place, recording_files, stored_json


def report(folder):
    pointers, unknown = 0, Counter()
    for file in recording_files(folder):
        for node in in_place(stored_json(file))["before"]["nodes"]:
            trusted = [access for access in node.get("accesses", []) if access.get("trust") != "doubtful"]
            addresses = {access["address"] for access in trusted}
            known = {
                one["address"]
                for one in trusted
                if "use" in one or one.get("direction", "unknown") != "unknown"
            }
            pointers += len(addresses)
            unknown[node.get("name", "")] += len(addresses - known)
    if not pointers:
        sys.exit(f"{folder} has no recording with a pointer")
    print(f"{folder}: {1 - unknown.total() / pointers:.1%} of {pointers} pointers. Most others are in:")
    for name, count in unknown.most_common(5):
        print(f"  {count / pointers:5.1%}  {name[:90]}")


if __name__ == "__main__":
    for folder in sys.argv[1:] or sys.exit(__doc__):
        report(folder)
