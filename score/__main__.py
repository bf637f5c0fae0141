"""Scores a model on small notebook tasks: as the agent, and with one prompt and no tools."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from score.attempt import WAYS, attempt
from score.task import TASKS

_SPLITS = ["tuning", "held-out"]


def positive(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 up, not {text!r}")
    return int(text)


def parse(arguments):
    parser = argparse.ArgumentParser("scripts/score", description=__doc__)
    add = parser.add_argument
    add("model", help="such as anthropic:NAME. Its code runs with your rights, in no sandbox.")
    names = [*_SPLITS, *(task.name for task in TASKS)]
    add("--only", nargs="+", choices=names, metavar="NAME", help="any of: %(choices)s")
    add("--way", choices=WAYS, help="run only this way")
    add("--out", type=Path, help="a folder for results.jsonl, which has the transcripts")
    add("--max-requests", type=positive, default=8, help="for each task (%(default)s)")
    add("--max-seconds", type=positive, default=900, help="for each task (%(default)s)")
    add("--reply-tokens", type=positive, default=4096, help="the most in one reply (%(default)s)")
    return parser.parse_args(arguments)


def table(attempts):
    rows = ["| tasks | way | passed | requests | tokens in | tokens out |", "| --- " * 6 + "|"]
    for split in _SPLITS:
        for way in WAYS:
            if some := [each for each in attempts if (each.split, each.way) == (split, way)]:
                passed = f"{sum(not each.fault for each in some)} of {len(some)}"
                spent = [(each.requests, each.input_tokens, each.output_tokens) for each in some]
                totals = [f"{sum(column):,}" for column in zip(*spent, strict=True)]
                rows.append(f"| {' | '.join([split, way, passed, *totals])} |")
    return "\n".join(rows)


def attempts_of(options, out):
    model = options.model
    if model.startswith("local:") and (file := Path(model.removeprefix("local:"))).is_file():
        model = f"local:{file.resolve()}"  # The kernel starts in another folder.
    settings = {
        "model": model,
        "model_settings": {"temperature": 0, "max_tokens": options.reply_tokens},
        "max_requests": options.max_requests,
        "max_seconds": options.max_seconds,
        "save_conversations": False,
    }
    wanted = set(options.only or _SPLITS)
    for way in [options.way] if options.way else WAYS:
        for task in TASKS:
            if wanted & {task.name, task.split}:
                # The system prompt names the folder, so one path for all keeps it cached.
                yield attempt(task, way, settings, out / "work")


def main(arguments=None):
    options = parse(arguments)
    out = (options.out or Path(tempfile.mkdtemp(prefix="score-"))).resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        sys.exit(f"{out} is not an empty folder. Give --out a new one.")
    out.mkdir(parents=True, exist_ok=True)
    print(f"The transcripts go to {out / 'results.jsonl'}.")
    attempts = []
    for each in attempts_of(options, out):
        if each.error and not (attempts or each.requests):
            sys.exit(f"The model gave no reply, so there is no score. {each.error}")
        attempts.append(each)
        with (out / "results.jsonl").open("a") as file:
            print(json.dumps(asdict(each)), file=file)
        verdict = "fail" if each.fault else "pass"
        print(f"{verdict}  {each.way:8}  {each.task:15}  {each.error}".rstrip(), flush=True)
    print(f"\n{table(attempts)}")


if __name__ == "__main__":
    main()
