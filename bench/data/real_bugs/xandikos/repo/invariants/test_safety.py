from client import URL
from dav import calendar, entry, save, send


def test_an_outdated_client_cannot_change_an_event():
    path = calendar(a=entry("a")) + "a.ics"
    assert save(path, entry("a", title="Changed"), If_Match='"old"').status_code == 412
    assert send("DELETE", path, If_Match='"old"').status_code == 412


def test_creating_never_replaces_an_event():
    path = calendar(a=entry("a", title="First")) + "a.ics"
    save(path, entry("a", title="Second"), If_None_Match="*")
    assert "SUMMARY:First" in send("GET", path).text


def test_an_unchanged_event_is_not_sent_again():
    path = calendar(a=entry("a")) + "a.ics"
    assert send("GET", path, If_None_Match=send("GET", path).headers["ETag"]).status_code == 304


def test_one_event_is_never_stored_twice():
    path = calendar(a=entry("a"))
    save(path + "copy.ics", entry("a"))
    assert send("GET", path + "copy.ics").status_code == 404


def test_a_deleted_event_is_gone():
    path = calendar(a=entry("a")) + "a.ics"
    assert send("DELETE", path).status_code == 204
    assert send("GET", path).status_code == 404


def test_an_event_can_go_to_another_calendar():
    home, work = calendar(a=entry("a")), calendar()
    assert send("MOVE", home + "a.ics", Destination=f"{URL}{work}a.ics").status_code == 201
    assert [send("GET", path + "a.ics").status_code for path in (home, work)] == [404, 200]


def test_a_contact_is_served_as_a_card():
    path = "/user/contacts/addressbook/"
    for name in ("Bakery", "Garage"):
        card = f"BEGIN:VCARD\r\nVERSION:3.0\r\nUID:{name}\r\nFN:{name}\r\nN:{name};;;;\r\nEND:VCARD\r\n"
        assert send("PUT", f"{path}{name}.vcf", card, "text/vcard").ok
    answer = send("GET", path + "Bakery.vcf")
    assert answer.headers["Content-Type"].startswith("text/vcard")
    assert "FN:Bakery" in answer.text
