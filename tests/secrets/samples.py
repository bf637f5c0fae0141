"""Made up at run time, so that no scanner takes this folder for a leak."""

import base64
import random
import string
import textwrap


def noise(size, seed=0, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=size))


def key_lines(size=1218, seed=0):
    der = b"\x30\x82" + random.Random(seed).randbytes(size - 2)
    return textwrap.wrap(base64.b64encode(der).decode(), 64)


def pem(lines, kind="PRIVATE KEY"):
    return "\n".join([f"-----BEGIN {kind}-----", *lines, f"-----END {kind}-----", ""])
