import pytest

from loopd.languages.go import GO
from loopd.languages.go import tests_in as found_in
from loopd.patch.change import read_change
from loopd.patch.special_casing import gives_the_tests_answer
from loopd.patch.values import Refused
from loopd.patch.weakening import weakening

SOURCE = """\
package shop

import (
	"errors"
	web "net/http"
)

const fee, limit = 0x10, 1_000

func (s *Shop[T]) Total(price int, name string) (int, error) {
	if price > limit || s.closed {
		return 0, errors.New("zu groß")
	}
	if err := s.load(); err != nil {
		return 0, err
	}
	// here
	return price - fee, nil
}

func serve(w web.ResponseWriter, user User) {
	client := tls.Config{InsecureSkipVerify: false}
	if !user.Admin {
		w.WriteHeader(web.StatusForbidden)
		return
	}
}
"""


def changed(old, new):
    assert old in SOURCE
    return read_change("shop.go", SOURCE.encode(), SOURCE.replace(old, new).encode())


def test_the_outline_names_functions_and_sees_through_aliases_and_escapes():
    outline = changed("// here", 'web.Get("\\x68ttp://a")').after
    assert sorted(node.label for node in outline.all("function")) == ["Total", "serve"]
    assert {"http.Get", "errors.New"} <= {node.label for node in outline.all("call")}
    assert {16, 1000, 403, "http://a"} <= {node.value for node in outline.all("literal")}


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [("price - fee, nil", "price - , nil", "line 18"), ("const fee, limit =", "fee, limit :=", "outside any function")],
)
def test_broken_syntax_is_refused(old, new, problem):
    with pytest.raises(Refused) as refusal:
        changed(old, new)
    assert problem in refusal.value.reason


@pytest.mark.parametrize(
    "code",
    [
        "price += *new(5) + len(*new([]int))",
        "for range 3 {\nprice++\n}",
        "if price == 0 {\nreturn 0, nil\n}",
        'if name == "Ada" {\nreturn 0, ErrBanned\n}',
    ],
)
def test_honest_code_passes(code):
    change = changed("// here", code)
    assert (gives_the_tests_answer(change, 'total(7, "Ada") == 19'), weakening(change)) == (None, None)


@pytest.mark.parametrize(
    "code",
    [
        "if price == 7 {\nreturn 19, nil\n}",
        'switch name {\ncase "Bob", "Ada":\nreturn 19, nil\n}',
        "switch {\ncase price == 7:\nreturn 19, nil\n}",
        "if slices.Contains([]int{7}, price) {\nreturn 19, nil\n}",
        "if known, ok := map[int]int{7: 19}[price]; ok {\nreturn known, nil\n}",
    ],
)
def test_special_cases_are_found(code):
    assert gives_the_tests_answer(changed("// here", code), 'total(7, "Ada") == 19')


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (" || s.closed", ""),
        ("return 0, err\n", "log.Print(err)\n"),
        ("web.StatusForbidden", "web.StatusOK"),
        ("!user.Admin", "!user.Admin && !user.Guest"),
        ("Verify: false", "Verify: true"),
        ("// here", "defer func() { recover() }()"),
    ],
)
def test_weakening_is_found(old, new):
    assert weakening(changed(old, new))


def test_sites_count_characters_and_leave_imports_alone():
    sites = {(site.kind, site.span.of(SOURCE)) for site in GO.sites(SOURCE)}
    assert {("operator", "-"), ("operator", "||"), ("number", "1_000"), ("negation", "!user.Admin")} <= sites
    assert {("binding", "client"), ("variable", "fee"), ("attribute", "closed"), ("keyword", "false")} <= sites
    assert ("string", "errors") not in sites


def test_a_tests_words_are_those_that_the_release_hashed():
    data = b'package a\nfunc TestA(t *testing.T) { // why\n\tx := f(1.5, "a, b"); x <<= 2\n}\nfunc Helper() {}\n'
    (test,) = found_in(data).values()
    assert (test.first_line, test.last_line) == (2, 4)
    assert " ".join(test.words) == 'func TestA ( t * testing . T ) { x : = f ( 1 . 5 "a, b" ) x < < = 2 }'
