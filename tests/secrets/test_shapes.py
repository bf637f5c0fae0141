import base64
import hashlib
import json
import random
import uuid

import pytest

from tests.secrets.samples import key_lines, noise, pem
from truffle_magic.secrets.masking import Secrets

LINES = key_lines()
PEM, MASKED = pem(LINES), "[masked:private_key]"
PREFIXES = """sk- sk-proj- sk-ant-api03- sk-or-v1- sk_live_ rk_live_ gsk_ xai- pplx- nvapi- hf_ r8_
lsv2_pt_ KGAT_ ghp_ gho_ github_pat_ glpat- pypi-AgE npm_ dckr_pat_ xoxb- AIza ya29. GOCSPX-
eyJhbGciOiJIUzI1NiJ9.eyJ"""
TOKENS = [
    *(prefix + noise(36) for prefix in PREFIXES.split()),
    "dapi" + noise(32, alphabet="0123456789abcdef"),
    "AKIA" + noise(16, alphabet="ABCDEFGHIJK234567"),
]
LAYOUTS = {
    "plain": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "json": lambda text: json.dumps({"private_key": text, "client_email": "a@b.c"}),
    "json in json": lambda text: repr(json.dumps(text)),
    "numbered": lambda text: "".join(f"{n}\t{x}\n" for n, x in enumerate(text.splitlines(), 1)),
    "grep": lambda text: "".join(f"keys/a.txt-{n}-{x}\n" for n, x in enumerate(text.splitlines())),
    "readlines": lambda text: repr(text.splitlines(keepends=True)),
    "splitlines": lambda text: repr(text.splitlines()),
    "unquoted echo": lambda text: text.replace("\n", " "),
}


def mask(text, **options):
    return Secrets().mask(text, **options)


def test_each_known_token_is_masked_wherever_it_stands():
    for token in TOKENS:
        for text in ("@", "login('@')", "Bearer @\n", r"'a\n@\n'", "${A:-@}", "?t=@&a=1"):
            assert mask(text.replace("@", token)) == text.replace("@", "[masked:token]")


def test_token_is_masked_before_its_end_arrives():
    token = "ghp_" + noise(36)
    for size in range(8, len(token)):
        assert mask(f"is {token[:size]}", unfinished=True) == "is [masked:token]"


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_private_key_is_masked_line_by_line(layout):
    masked = layout(pem([MASKED] * len(LINES)))
    assert mask(layout(PEM)) == mask(masked) == masked


@pytest.mark.parametrize("size", [47, 49, 51, 55, 60])
def test_short_last_line_is_masked_too(size):
    lines = key_lines(size)
    for layout in LAYOUTS.values():
        assert mask(layout(pem(lines))) == layout(pem([MASKED] * len(lines)))


def test_headers_of_an_encrypted_key_hide_nothing():
    headers = ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0", ""]
    masked = pem(headers + [MASKED] * len(LINES), "RSA PRIVATE KEY")
    assert mask(pem(headers + LINES, "RSA PRIVATE KEY")) == masked


@pytest.mark.parametrize("layout", ["plain", "json", "numbered"])
def test_key_that_is_cut_or_unfinished_leaves_no_long_part(layout):
    text = LAYOUTS[layout](PEM)
    for at in range(100, 1500, 17):
        starts = mask(text[:at], unfinished=True) + mask(f"{text[:at]}\n[output truncated]")
        assert not [line for line in LINES if line[:8] in starts]
        end = mask(text[at:])
        assert not [line for line in LINES if line[-28:] in end]


def test_data_and_code_are_left_alone():
    dice = random.Random(0)
    rows = [
        f"{hashlib.sha1(bytes(n)).hexdigest()},{uuid.UUID(int=dice.getrandbits(128))}"
        for n in range(300)
    ]
    for text in [
        "\n".join(["key,token_id", *rows]),
        "hf_hub_download(repo), sk-learn, task-" + noise(30),
        "ghp_" + "x" * 36,
        "ASIAGHKLMNPQRSTVWYCD",
        'HEADER = "-----BEGIN PRIVATE KEY-----"\nkey = None\nFOOTER = "-----END PRIVATE KEY-----"',
        pem(LINES, "CERTIFICATE"),
    ]:
        assert mask(text) == text


def test_encoded_image_stays_whole_though_it_holds_a_prefix():
    image = base64.b64encode(random.Random(0).randbytes(3000)).decode()
    for token in TOKENS:
        bundle = {"image/png": f"{image}/{token}+{image}"}
        assert Secrets().mask_json(bundle) == bundle


def test_token_in_the_environment_keeps_the_name_that_recordings_hold():
    token = "hf_" + noise(34)
    assert Secrets.from_environment({"HF_TOKEN": token}).mask(token) == "[masked:HF_TOKEN]"


def test_hostile_text_is_searched_to_its_end():
    text = "eyJ" * 20_000 + "sk-" * 20_000 + "-----END PRIVATE KEY-----" * 2_000
    assert mask(f"{text} {TOKENS[0]}").endswith("[masked:token]")
