"""Runs every STEP-th test of one of CPython's own modules in a cell, and saves the outcomes.

Usage: run_cpython_tests.py MODULE STEP with|without FILE
"""

import json
import sys
import threading
import unittest
from pathlib import Path

LEFT_OUT = (
    ".test_closerange",  # It skips or runs by which descriptors happen to be free.
    # A child sends SIGINT to its parent, which cannot be told from an interrupt.
    ".WithProcessesTestCondition.test_wait_result",
)


def flattened(suite):
    for each in suite:
        if isinstance(each, unittest.TestSuite):
            yield from flattened(each)
        else:
            yield each


def outcomes(module, step):
    from test import support

    support.use_resources, support.verbose = [], 0  # No network, and nothing that is marked slow.
    tests = list(flattened(unittest.defaultTestLoader.loadTestsFromName(f"test.{module}")))
    tests = [test for test in tests if not test.id().endswith(LEFT_OUT)][::step]
    found = {test.id(): "passed" for test in tests}
    result = unittest.TextTestRunner(sys.stderr, verbosity=2).run(unittest.TestSuite(tests))
    found |= {test.id(): "skipped" for test, _ in result.skipped}
    return found | {test.id(): "failed" for test, _ in result.failures + result.errors}


def main(module, step, hooks, file):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    # Any kernel has other threads, and those change where a signal goes.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    if hooks == "with":
        shell.run_cell("%load_ext truffle_magic\n%config Truffle.all_cells = True").raise_error()
    shell.user_ns.update(outcomes=outcomes)
    shell.run_cell(
        "from truffle_magic.stop.owner import current_owner\n"
        f"assert bool(current_owner()) == {hooks == 'with'}\n"
        f"found = outcomes({module!r}, {step})"
    ).raise_error()
    Path(file).write_text(json.dumps(shell.user_ns["found"], indent=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
