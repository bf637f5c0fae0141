"""Scores a model on InfiAgent-DABench: as the agent, and with one prompt whose code is run once."""

import argparse
import json
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from score.attempt import WAYS, Attempt, attempt
from score.questions import SPLITS, read_questions
from score.report import report


def positive(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 up, not {text!r}")
    return int(text)


def parse(arguments):
    parser = argparse.ArgumentParser("scripts/score", description=__doc__)
    add = parser.add_argument
    add("model", help="such as anthropic:NAME. Its code runs with your rights, in no sandbox.")
    add("data", type=Path, help="the folder examples/DA-Agent/data of InfiAgent/InfiAgent")
    add("out", type=Path, help="a folder for the results. Give it again to resume.")
    add("--split", choices=SPLITS, default="held-out", help="which questions (%(default)s)")
    add("--sample", type=positive, metavar="N", help="only the first N, in the seed's order")
    add("--skip", type=positive, default=0, metavar="N", help="leave out the first N, before that")
    add("--seed", type=int, default=0, help="fixes the order (%(default)s)")
    add("--way", choices=WAYS, help="run only this way")
    add("--report", action="store_true", help="run nothing, and print the results so far")
    add("--max-requests", type=positive, default=50, help="for each question (%(default)s)")
    add("--max-seconds", type=positive, default=900, help="for each question (%(default)s)")
    add("--reply-tokens", type=positive, help="the most in one reply")
    add("--temperature", type=float, help="in place of the model's own")
    return parser.parse_args(arguments)


def settings_of(options):
    model = options.model
    if model.startswith("local:") and (file := Path(model.removeprefix("local:"))).is_file():
        model = f"local:{file.resolve()}"  # The kernel starts in another folder.
    sampling = {"temperature": options.temperature, "max_tokens": options.reply_tokens}
    return {
        "model": model,
        "model_settings": {name: value for name, value in sampling.items() if value is not None},
        "max_requests": options.max_requests,
        "max_seconds": options.max_seconds,
        "save_conversations": False,
    }


def earlier_attempts(out, settings):
    """By id and way. It refuses a folder that holds anything but a run with these settings."""
    saved, results = out / "settings.json", out / "results.jsonl"
    if not saved.exists() and out.exists() and (out.is_file() or any(out.iterdir())):
        sys.exit(f"{out} is not an empty folder. Give a new one.")
    if not results.exists():
        out.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps(settings))
        return {}
    if json.loads(saved.read_text()) != settings:
        sys.exit(f"The run in {out} had other settings: see {saved}. Repeat those, or start anew.")
    attempts = [Attempt(**json.loads(line)) for line in results.read_text().splitlines()]
    return {(each.id, each.way): each for each in attempts}


def run(questions, ways, settings, out, attempts):
    for question in questions:
        for way in ways:
            if (question.id, way) in attempts:
                continue
            # The system prompt names the folder, so one path for all keeps it cached.
            result = attempt(question, way, settings, out / "work")
            if result.fault == "turn ended early" and not result.output_tokens:
                sys.exit(f"The model gave no reply. Run this again to resume. {result.error}")
            attempts[question.id, way] = result
            with (out / "results.jsonl").open("a") as file:
                print(json.dumps(asdict(result)), file=file)
            verdict = result.fault or "pass"
            print(f"{question.id:4}  {way:10}  {result.seconds:4.0f} s  {verdict}", flush=True)


def main(arguments=None):
    options = parse(arguments)
    try:
        questions = read_questions(options.data.resolve(), options.split, options.seed)
    except OSError as error:
        sys.exit(f"Cannot read {error.filename}. Give InfiAgent's folder examples/DA-Agent/data.")
    questions = questions[options.skip :][: options.sample]
    if missing := [each.table for each in questions if not each.table.is_file()]:
        sys.exit(f"{missing[0]} is missing. Copy the benchmark's folder again.")
    out, settings = options.out.resolve(), settings_of(options)
    ways = (options.way,) if options.way else WAYS
    attempts = earlier_attempts(out, settings)
    if not options.report:
        with suppress(KeyboardInterrupt):
            run(questions, ways, settings, out, attempts)
    print(f"\n{report(questions, attempts, ways)}")


if __name__ == "__main__":
    main()
