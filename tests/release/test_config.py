"""A release's config.example.toml still loads, however an editor saved it. No test here starts what it names."""

import codecs

import pytest

FORMS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16-LE": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "UTF-16-BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "cp1252": lambda text: text.encode("cp1252"),
}


def test_the_example_loads_as_it_is(old, project):
    project.write("loopd.toml", (old.folder / "config.example.toml").read_bytes())
    assert project.loopd("log").code == 0


@pytest.mark.parametrize("form", FORMS)
def test_the_example_loads_in_each_form(old, project, form):
    """The runs are moved to a folder that only this file names, so they are found only if it is read aright."""
    text = old.text("config.example.toml").replace('# state_dir = ".cache"', 'state_dir = "mémoire"')
    project.write("loopd.toml", FORMS[form](f"# Réglages du café\n{text}"))
    (project.root / "mémoire").mkdir()
    (project.root / ".git/loopd/state").rename(project.root / "mémoire/loopd-state")
    assert old.runs["fixed"] in project.loopd("log").stdout
