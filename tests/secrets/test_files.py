import json
import os
from pathlib import Path

import pytest

from tests.secrets.samples import key_lines, noise, pem
from truffle_magic.core.result import Result
from truffle_magic.secrets import masking
from truffle_magic.secrets.masking import Secrets

KEY = noise(24)
MASKED = "[masked:MY_KEY]"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    (tmp_path / "home/project/.git").mkdir(parents=True)
    (tmp_path / "home/project/notebooks").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "home/project/notebooks")
    monkeypatch.setattr(masking, "learnt", masking.Learnt())


def save(path, text=f"MY_KEY={KEY}\n", encoding="utf-8"):
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))


def mask(text=KEY):
    return Secrets.from_environment().mask(text)


@pytest.mark.parametrize(
    "path", [".env", ".env.local", "prod.env", ".envrc", "../.env", "../api/a/.env", "a/b/.env"]
)
def test_dotenv_file_anywhere_in_the_project_counts(path):
    save(path)
    assert mask() == MASKED


@pytest.mark.parametrize("path", [".env.example", "node_modules/a/.env", "../../other/.env", "env"])
def test_templates_and_other_projects_do_not(path):
    save(path)
    assert mask() == KEY


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMY_KEY=@",
        "A=1\r\nMY_KEY=@\r\n",
        "A=1\rMY_KEY=@\r",
        "export MY_KEY = '@'  # mine",
        "# MY_KEY=@",
        "MY_KEY=@\nMY_KEY=",
        'A="open\nMY_KEY=@\nB="b"',
        'MY_KEY="@',
        'MY_KEY="@";',
        "not a setting\nMY_KEY=@",
        "MY_KEY: @",
        '$env:MY_KEY = "@"',
    ],
)
def test_dotenv_file_as_people_save_it(text, caplog):
    save(".env", text.replace("@", KEY))
    assert mask(f"'{KEY}'") == f"'{MASKED}'"
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_masked_also_as_cat_prints_it(encoding):
    save(".env", encoding=encoding)
    assert mask() == MASKED
    printed = Result(Path(".env").read_text(errors="replace"))
    assert MASKED in printed.made_safe(Secrets.from_environment()).text


def test_settings_and_stand_ins_stay():
    settings = """DEBUG=true
DATA_DIR=/data/sales_2026
PARTITION_KEY=customer_transaction_id
TOKEN_URL=https://login.example.org/oauth2/v2.0/token
SECRET_NAME=prod/db/a1b2c3d4e5f6
EOS_TOKEN=<|endoftext|>
API_KEY=${OTHER_KEY}
DB_PASSWORD=test
"""
    save(".env", settings)
    assert mask(settings) == settings


@pytest.mark.parametrize(
    ("path", "text", "variable"),
    [
        (".aws/credentials", "[a]\naws_secret_access_key = @", "AWS_SHARED_CREDENTIALS_FILE"),
        (".aws/credentials", "stray\n[a]\naws_session_token=@\n[a]", None),
        (".netrc", "\ufeffmachine a login b password @ stray", "NETRC"),
        (".netrc", 'machine a\r\n login b\r\n password "@"\r\n', None),
        (".pgpass", "# mine\n\\:\\:1:5432:*:ada:@\r\n", "PGPASSFILE"),
        (".cache/huggingface/token", "@\n", "HF_TOKEN_PATH"),
        (".cache/huggingface/stored_tokens", "[mine]\nhf_token = @", None),
        (".kaggle/kaggle.json", '{"username": "ada", "key": "@"}', None),
        (".kaggle/kaggle.json", '{\n"key": "@",\n', None),
        (".kaggle/kaggle.json", '{"username": "ada", "key": "@",}', None),
        (".git-credentials", "https://ada:@" + "%example.org", None),
        (".npmrc", "//registry.example.org/:_authToken=@", None),
        (".my.cnf", '[client]\nskip-ssl\npassword="@"', None),
        (".docker/config.json", '{"auths": {"a": {"auth": "@"}}}', None),
        (".kube/config", "users: &a\n- user: {token: @}\n- *a", "KUBECONFIG"),
        (".streamlit/secrets.toml", "[db]\npassword = '@'", None),
    ],
)
def test_usual_files_of_the_home_folder_count(path, text, variable, tmp_path, monkeypatch):
    save(f"~/{path}", text.replace("@", KEY).replace("%", "@"))
    assert mask(f"<{KEY}>").startswith("<[masked:")
    assert mask(f"<{KEY}>").endswith("]>")
    if variable:
        save(tmp_path / "moved", text.replace("@", KEY[::-1]))
        monkeypatch.setenv(variable, str(tmp_path / "moved"))
        assert mask(KEY[::-1]).startswith("[masked:")


def test_line_of_a_key_file_is_masked_without_its_markers():
    save("~/.ssh/id_rsa", pem(key_lines(seed=1)))
    save("service-account.json", json.dumps({"private_key": pem(key_lines(seed=2))}))
    assert [mask(key_lines(seed=seed)[5]) for seed in (1, 2)] == ["[masked:private_key]"] * 2


def test_changed_file_counts_at_once_and_old_values_stay_known():
    secrets = Secrets.from_environment()
    keys = [noise(24, seed) for seed in range(20)]
    for key in keys:
        save("a/.env", f"MY_KEY={key}")
        assert Result(key).made_safe(secrets).text == MASKED
    os.remove("a/.env")
    assert set(map(mask, keys)) == {MASKED}


def test_odd_things_named_dotenv_stop_nothing():
    os.mkfifo(".env")
    os.mkdir("folder.env")
    os.symlink("loop.env", "loop.env")
    os.symlink(".", "here")
    Path("binary.env").write_bytes(bytes(range(256)) * 10)
    save("z.env")
    assert mask() == MASKED


def test_removed_working_folder_stops_nothing():
    save("~/.env")
    os.rmdir(os.getcwd())
    assert mask() == MASKED


@pytest.mark.full
def test_large_data_set_leaves_room_for_the_rest():
    for n in range(6_000):
        os.makedirs(f"data/{n}")
    save("data/.env", f"MY_KEY={KEY[::-1]}")
    save("services/api/config/.env")
    assert mask(f"{KEY} {KEY[::-1]}") == f"{MASKED} {MASKED}"


@pytest.mark.parametrize("written", ["Zq29Xk29pLmé4", r'"Ab55\\kQ8yy"'])
def test_password_is_masked_however_its_file_is_printed(written):
    save(".env", f"DB_PASSWORD={written}\n")
    data = Path(".env").read_bytes()
    for text in (repr(data), repr(data.decode()), data.decode("ascii", "replace")):
        assert written.strip('"')[:4] not in mask(text)
