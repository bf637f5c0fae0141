import json

import pytest

from truffle_magic.core.secrets import Secrets

KEY = "sk-9fQ2xLm7Vb4TzR8cWn1Yd6HgK3pJ5uAe0sXo"
MASKED = "[masked:MY_KEY]"


def mask(text, value=KEY, name="MY_KEY", **options):
    return Secrets.from_environment({name: value}).mask(text, **options)


@pytest.mark.parametrize("name", ["KEY", "A_TOKEN", "SECRET_B", "db_password", "A_KEY_2"])
def test_name_with_a_telling_part_marks_a_secret(name):
    assert mask(f"a{KEY}b {KEY}", name=name) == f"a[masked:{name}]b [masked:{name}]"


@pytest.mark.parametrize("name", ["MONKEY", "KEYBOARD", "TOKENIZERS_PARALLELISM", "SECRETARY"])
def test_name_that_only_contains_the_letters_does_not(name):
    assert mask(KEY, name=name) == KEY


def test_sixteen_characters_are_the_least():
    assert mask(KEY[:16], KEY[:16]) == MASKED
    assert mask(KEY[:15], KEY[:15]) == KEY[:15]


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
