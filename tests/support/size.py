"""`scripts/test full` runs the soaks at their whole size. By default they run a tenth."""

import os

FULL = bool(os.environ.get("TRUFFLE_TEST_FULL"))
