"""The table of languages, and what each of them gives through the one interface."""

import subprocess
import sys

import pytest

from loopd.languages import language_of, role_of
from loopd.languages.config import YAML
from loopd.languages.go import GO
from loopd.languages.indentation import Layout
from loopd.languages.language import PLAIN_TEXT, UNPARSABLE, lines_of
from loopd.languages.python import PYTHON
from loopd.languages.script import JAVASCRIPT, TSX


@pytest.mark.parametrize(
    ("file", "start", "language", "role"),
    [
        ("a/b.py", b"", PYTHON, "code"),
        ("View.TSX", b"", TSX, "code"),
        ("a.yml", b"", YAML, "data"),
        ("main.go", b"", GO, "code"),
        ("main.rb", b"", PLAIN_TEXT, "code"),
        ("README.md", b"", PLAIN_TEXT, "prose"),
        ("a.zig", b"", PLAIN_TEXT, "other"),
        ("bin/serve", b"#!/usr/bin/env python3\n", PYTHON, "text"),
        ("bin/serve", b"#!/usr/bin/env node\n", JAVASCRIPT, "text"),
        ("bin/serve", b"#!/bin/sh\n", PLAIN_TEXT, "text"),
        ("a.js", b"#!/usr/bin/env python\n", JAVASCRIPT, "code"),
    ],
)
def test_the_suffix_chooses_the_language_and_then_the_first_line(file, start, language, role):
    assert language_of(file, start) is language
    assert role_of(file) == role


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.py", "limit = 25\n"),
        ("a.js", "const limit = 25\n"),
        ("a.ts", "const limit: number = 25\n"),
        ("a.tsx", "const limit = 25, row = <Row />\n"),
        ("a.json", '{"limit": 25}'),
        ("a.toml", "limit = 25\n"),
        ("a.yaml", "limit: 25\n"),
    ],
)
def test_each_parser_outlines_finds_sites_and_checks_syntax(file, text):
    language = language_of(file)
    assert "limit" in [pair.label for pair in language.outline(text.encode()).all("pair")]
    assert [site.span.of(text) for site in language.sites(text) if site.kind == "number"] == ["25"]
    with pytest.raises(UNPARSABLE):
        language.outline(f"{text}]".encode())


def test_a_relative_import_is_not_taken_for_the_library():
    outline = PYTHON.outline(b"from . import os\nfrom os import system as run\nos.system(run)\n")
    assert sorted(name.label for name in outline.all("name")) == ["__package__.os.system", "os.system"]


def test_plain_text_is_read_by_its_indentation():
    text = "package shop\n\nconst Limit = 25\n\nfunc total(n int) int {\n\treturn n * Limit\n}\n"
    layout = Layout(lines_of(text))
    assert layout.functions == [("total", 5, 7)]
    assert layout.bindings == {"Limit": [range(3, 4)]}
    assert "Limit" in layout.names_on(6)
    assert PLAIN_TEXT.sites(text) == []


def test_hashing_a_python_test_loads_no_other_parser_and_no_repair_code(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(): pass\n")
    code = """if True:
        import pathlib, sys
        from loopd.results import Frame
        from loopd.suites.source import SuiteSources
        SuiteSources(pathlib.Path()).hash_of(Frame("test_it.py", 1, "test_it"))
        print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split())
    assert "loopd.languages.python" in loaded
    assert not loaded & {"tree_sitter", "yaml", "pathspec", "loopd.patch", "loopd.languages.indentation"}
