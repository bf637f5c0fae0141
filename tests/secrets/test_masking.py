import base64
import json
import random
import string

import pytest

from truffle_magic.secrets.credentials import secrets_in
from truffle_magic.secrets.masking import Secrets

KEY = "zq-9fQ2xLm7Vb4TzR8cWn1Yd6HgK3pJ5uAe0sXo"
MASKED = "[masked:MY_KEY]"


def mask(text, value=KEY, name="MY_KEY", **options):
    return Secrets.from_environment({name: value}).mask(text, **options)


@pytest.mark.parametrize("name", ["KEY", "A_TOKEN", "SECRET_B", "db_password", "A_KEY_2"])
def test_name_with_a_telling_part_marks_a_secret(name):
    assert mask(f"a{KEY}b {KEY}", name=name) == f"a[masked:{name}]b [masked:{name}]"


@pytest.mark.parametrize("name", ["MONKEY", "KEYBOARD", "TOKENIZERS_PARALLELISM", "SECRETARY"])
def test_name_that_only_contains_the_letters_does_not(name):
    assert mask(KEY, name=name) == KEY


def test_sixteen_characters_are_the_least_under_a_vague_name():
    assert mask(KEY[:16], KEY[:16]) == MASKED
    assert mask(KEY[:15], KEY[:15]) == KEY[:15]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "elevenchars"),
        ("LITELLM_MASTER_KEY", "sk-1234"),
        ("HF_TOKEN", "hf_abcde"),
        ("SECRET_KEY", "correct-horse-battery-staple"),
        ("PGPASSWORD", "cat"),
        ("MYSQL_PWD", "hunter2"),
        ("SSHPASS", "hunter2"),
        ("db_passwd", "p@ss w0rd"),
    ],
)
def test_keys_and_passwords_are_masked_though_short_or_plain(name, value):
    assert mask(f"is {value}.", value, name) == f"is [masked:{name}]."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PARTITION_KEY", "internationalization"),
        ("PARTITION_KEY", "customer_transaction_id"),
        ("SORT_KEY", "orderCreationTimestamp"),
        ("S3_KEY", "events/2026/01/part-0000.parquet"),
        ("OPENAI_API_KEY", "ollama"),
        ("MAX_TOKEN", "4096"),
        ("ALLOW_EMPTY_PASSWORD", "yes"),
        ("PASSWORD_MIN_LENGTH", "12"),
        ("PWD", "/home/ada/projects/churn"),
        ("SSH_ASKPASS", "/usr/bin/ssh-askpass"),
    ],
)
def test_ordinary_values_are_not(name, value):
    assert mask(f"is {value}.", value, name) == f"is {value}."


def test_random_keys_never_pass_for_words():
    dice = random.Random(0)
    for alphabet in (string.hexdigits[:16], string.ascii_letters + string.digits + "+/"):
        for size in (20, 32, 64):
            keys = ["".join(dice.choices(alphabet, k=size)) for _ in range(300)]
            assert [key for key in keys if not secrets_in("MY_KEY", key)] == []


def test_very_short_password_is_masked_only_as_a_word_and_only_once():
    picture = base64.b64encode(bytes(300)).decode() + "+masked/A"
    for text, masked in [
        ("unmasked masked", "unmasked [masked:PGPASSWORD]"),
        (r"'a\nmasked'", r"'a\n[masked:PGPASSWORD]'"),
        ("[masked:PGPASSWORD]", "[masked:PGPASSWORD]"),
        (picture, picture),
    ]:
        assert mask(text, "masked", "PGPASSWORD") == masked


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("postgresql://ada:{}@db:5432/sales", "hunter2"),
        ("redis://:{}@cache", "123456"),
        ("mssql+pyodbc://ada@corp:{}@db/x", "p@ss:word"),
        ("s3://AKIA:{}@bucket/a", "abc/def+ghi"),
        ("jdbc:mysql://db/x?user=ada&password={}&ssl=1", "pw"),
    ],
)
def test_password_in_any_url_is_masked(url, password):
    assert mask(f"'{url.format(password)}'") == f"'{url.format('[masked:password]')}'"


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:8888/@ada",
        "http://localhost:8000,ada@example.org",
        "git+ssh://git@example.org:ada/tool@v1",
        "postgresql://{user}:{password}@db",
        "postgresql://ada:$PGPASSWORD@db",
        "postgresql://ada:***@db",
        "file://C:/Users/ada@corp",
        "listening on http://localhost:8888",
    ],
)
def test_url_with_no_password_is_left(text):
    assert mask(text, unfinished=True) == text


@pytest.mark.parametrize(
    "text",
    [
        'dsn = "host=db password=@ user=a"',
        "password=@ dbname=sales",
        "'user=ada password=@'",
        "DRIVER=x;UID=ada;PWD=@;",
        'connect(user="ada", password="@")',
        "{'db_password': '@'}",
        "os.environ['PGPASSWORD'] = '@'",
        r'{"code": "f(passwd=\"@\")"}',
    ],
)
def test_password_in_settings_or_in_a_literal_is_masked_once(text):
    masked = text.replace("@", "[masked:password]")
    assert mask(text.replace("@", "walrus!88")) == mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "connect(host=host, password=secret, user=user)",
        "password = getpass('Password: ')",
        "password=os.environ['PGPASSWORD']",
        "f'host=db password={password}'",
        "{'password': 'DB_PASSWORD', 'pwd': '/home/ada', 'passwd': ''}",
        "if password == 'x':",
        "columns 'password': int64, 'user': str",
        "password = 'enter it here'",
    ],
)
def test_code_that_only_mentions_a_password_is_left(text):
    assert mask(text, unfinished=True) == text


@pytest.mark.parametrize("start", ["mysql://ada:", "password='", "host=db password="])
def test_password_is_masked_before_its_end_arrives(start):
    assert mask(f"{start}hun", unfinished=True) == f"{start}[masked:password]"


@pytest.mark.parametrize(
    "value", ["postgresql://ada:p%40ss@db/x", "host=db password=p@ss", "Server=db;Pwd=p@ss;"]
)
def test_password_of_a_connection_in_the_environment_is_masked_on_its_own(value):
    assert mask("ada, p@ss", value, "DATABASE_URL") == "ada, [masked:DATABASE_URL]"


def test_hostile_text_is_searched_to_its_end():
    assert mask("://a:" * 20_000 + "://" * 20_000 + KEY).endswith(MASKED)
    assert mask("pwd=" * 5_000 + "host=" * 5_000 + KEY).endswith(MASKED)


@pytest.mark.parametrize("size", range(4, len(KEY)))
def test_start_of_a_secret_is_masked_while_the_rest_may_follow(size):
    assert mask(f"is {KEY[:size]}", unfinished=True) == f"is {MASKED}"


def test_finished_text_may_end_like_the_start_of_a_secret():
    assert mask(f"is {KEY[:8]}") == f"is {KEY[:8]}"


@pytest.mark.parametrize("part", [KEY[:20], KEY[-20:], KEY[5:-3]])
def test_long_part_that_a_limit_cut_off_is_masked(part):
    assert mask(f"<{part}>") == f"<{MASKED}>"


def test_colour_inside_a_secret_hides_nothing_and_other_lines_keep_theirs():
    red = "\x1b[31mred\x1b[0m"
    assert mask(f"{red}\n{KEY[:9]}\x1b[1;31m\x1b[K{KEY[9:]}") == f"{red}\n{MASKED}"


@pytest.mark.parametrize("quote", [repr, json.dumps])
def test_secret_is_masked_as_code_prints_it(quote):
    value = 'pä\\ss"w0rd\\with"marks'
    assert mask(quote(value), value)[1:-1] == MASKED


def test_each_line_of_a_long_secret_is_masked_on_its_own():
    assert mask(f"1 {KEY}\n2 {KEY[::-1]}", f"{KEY}\n{KEY[::-1]}") == f"1 {MASKED}\n2 {MASKED}"


def test_secret_inside_a_longer_one_leaves_no_rest():
    secrets = Secrets.from_environment({"A_KEY": KEY[:20], "MY_KEY": KEY})
    assert secrets.mask(KEY) == MASKED


def test_path_of_a_token_file_does_not_mask_its_neighbours(tmp_path):
    assert mask(f"{tmp_path}/data", f"{tmp_path}/token", "HF_TOKEN_PATH") == f"{tmp_path}/data"


def test_variable_that_is_set_later_stays_masked_once_it_is_gone(monkeypatch):
    secrets = Secrets.from_environment()
    monkeypatch.setenv("MY_KEY", KEY)
    assert secrets.mask(KEY) == MASKED
    monkeypatch.delenv("MY_KEY")
    assert secrets.mask(KEY) == MASKED
