"""Measure truffle_magic beside its peers, on the same work in the same run."""

import argparse
import sys
import time
from importlib import import_module

from benchmarks import chart, report
from benchmarks.bench import Bench
from benchmarks.installs import CACHE, ROOT

PUBLISHED = ["trees", "shell", "overhead", "snapshots", "python_jobs", "footprint"]
CHECKS = ["stops", "handed_off", "ssh", "slurm", "files", "model", "agent", "context"]
CHECKS += [
    "companion",
    "replay",
    "undo",
    "loading",
    "pipelines",
    "scripted",
    "sharing",
    "real_agents",
]
GROUPS = PUBLISHED + CHECKS
PAGE, CHART = ROOT / "docs/benchmarks.md", ROOT / "docs/images/benchmarks.svg"


def read_arguments():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", help=", ".join(GROUPS))
    parser.add_argument("--write", action="store_true", help="rewrite docs/benchmarks.md")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in GROUPS]:
        parser.error(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(GROUPS)}.")
    if arguments.names and arguments.write:
        parser.error("--write publishes one whole run. Leave out the names.")
    if sys.platform != "linux":
        parser.error("The benchmarks read memory from /proc. Run them on Linux.")
    return arguments


def main():
    arguments = read_arguments()
    CACHE.mkdir(parents=True, exist_ok=True)
    groups = {}
    for name in arguments.names or PUBLISHED:
        began = time.monotonic()
        with Bench() as bench:
            groups[name] = list(import_module(f"benchmarks.{name}").measure(bench))
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    sections = report.sections(groups)
    print(*sections.values(), sep="\n\n")
    path = CHART if arguments.write else CACHE / CHART.name
    chart.draw(groups, path)
    print(f"\nThe chart is in {path}", file=sys.stderr)
    if arguments.write:
        PAGE.write_text(report.filled(PAGE.read_text(), sections))


if __name__ == "__main__":
    main()
