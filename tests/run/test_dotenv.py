"""Values in .env are expanded as a shell does."""

import subprocess

import pytest

from loopd.config.load import read_dotenv

EARLIER = "DB_USER=app\nEMPTY=\nexport LITERAL='a$DB_USER'\n"


def read(tmp_path, value):
    (tmp_path / ".env").write_text(f"{EARLIER}VALUE={value}\n")
    return read_dotenv(tmp_path / ".env").get("VALUE", "")


@pytest.mark.parametrize(
    "value",
    [
        "postgresql://$DB_USER@$OUTSIDE/${DB_USER}_dev",
        '"$DB_USER and $LITERAL" # $DB_USER',
        "'${DB_USER} $DB_USER'",
        r"\$DB_USER",
        r'"\${DB_USER}"',
        "${EMPTY:-a}${EMPTY-b}${MISSING-c}${MISSING}$EMPTY",
        "${MISSING:-${DB_USER}}${MISSING:-$OUTSIDE}",
        "${DB_USER:+set}${EMPTY:+set}${DB_USER:?needed}",
        "costs5$",
    ],
)
def test_a_value_is_what_the_shell_makes_of_it(tmp_path, monkeypatch, value):
    monkeypatch.setenv("OUTSIDE", "db")
    monkeypatch.setenv("DB_USER", "overridden")
    found = read(tmp_path, value)
    assert found == subprocess.check_output(["sh", "-c", '. ./.env; printf %s "$VALUE"'], cwd=tmp_path, text=True)


@pytest.mark.parametrize("password", ["pa$word", "pa$$DB_USER", "$2b$12$abc", "$(touch ran)`id`"])
def test_a_dollar_that_names_no_variable_stays(tmp_path, password):
    assert read(tmp_path, password) == password
