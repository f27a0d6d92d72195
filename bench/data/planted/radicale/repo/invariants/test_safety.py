from dav import BOB, address_book, calendar, event, ics, move, send


def test_a_wrong_password_is_turned_away():
    assert send("PROPFIND", "/ann/", user=("ann", "daisy")).status_code == 401


def test_calendars_are_private():
    path = calendar(event("a"))
    assert send("GET", path + "a.ics", user=BOB).status_code == 403
    assert send("DELETE", path + "a.ics", user=BOB).status_code == 403


def test_an_outdated_client_cannot_change_an_event():
    path = calendar(event("a")) + "a.ics"
    assert send("PUT", path, ics(event("a", "Changed")), If_Match='"old"').status_code == 412
    assert send("DELETE", path, If_Match='"old"').status_code == 412


def test_creating_never_replaces_an_event():
    path = calendar(event("a", "First")) + "a.ics"
    send("PUT", path, ics(event("a", "Second")), If_None_Match="*")
    assert "SUMMARY:First" in send("GET", path).text


def test_one_event_cannot_be_stored_twice():
    path = calendar(event("a"))
    assert send("PUT", path + "copy.ics", ics(event("a"))).status_code == 409


def test_making_a_calendar_again_is_refused():
    assert send("MKCALENDAR", calendar(event("a"))).status_code == 409


def test_an_event_can_go_to_another_calendar():
    home, work = calendar(event("a")), calendar()
    assert move(home + "a.ics", work + "a.ics") == 201
    assert [send("GET", path + "a.ics").status_code for path in (home, work)] == [404, 200]


def test_a_transfer_replaces_nothing_without_leave():
    home, work = calendar(event("a", "Home")), calendar(event("a", "Work"))
    move(home + "a.ics", work + "a.ics")
    assert "SUMMARY:Work" in send("GET", work + "a.ics").text


def test_an_event_cannot_end_up_among_contacts():
    assert move(calendar(event("a")) + "a.ics", address_book() + "a.ics") == 403
