from dav import SPACES, address_book, between, calendar, describe, detail, event, find_events, ics, names, send


def test_contacts_without_a_phone_number_can_be_listed():
    path = address_book(a="Bakery", b="Garage")
    for field, expected in (("EMAIL", ["a", "b"]), ("FN", [])):
        wanted = f'<R:filter><R:prop-filter name="{field}"><R:is-not-defined/></R:prop-filter></R:filter>'
        query = f"<R:addressbook-query {SPACES}><prop><getetag/></prop>{wanted}</R:addressbook-query>"
        assert names(send("REPORT", path, query)) == expected


def test_one_request_can_change_two_details_of_a_calendar():
    path = calendar()
    describe(path, "Home", "Chores")
    steps = "<remove><prop><C:calendar-description/></prop></remove><remove><prop><displayname/></prop></remove>"
    send("PROPPATCH", path, f"<propertyupdate {SPACES}>{steps}</propertyupdate>")
    assert detail(path, "displayname") != "Home"
    assert "Chores" not in send("GET", path).text


def test_an_event_can_be_moved_behind_a_reverse_proxy():
    path = calendar(event("b"))
    proxy = {"X_Forwarded_Host": "cal.invalid", "X_Forwarded_Proto": "http", "X_Forwarded_Port": "8080"}
    assert send("MOVE", path + "b.ics", Destination=f"http://other.invalid{path}c.ics", **proxy).status_code == 502
    assert send("MOVE", path + "b.ics", Destination=f"http://cal.invalid:8080{path}c.ics", **proxy).status_code == 201


def test_an_invitation_to_one_meeting_of_a_series_is_accepted():
    path = calendar()
    send("PUT", path + "x.ics", ics(event("x", when="RECURRENCE-ID:20310602T080000Z DTSTART:20310603T080000Z")))
    assert between(path, "20310603T0000", "20310604T0000") == ["x"]


def test_events_are_found_by_their_category():
    path = calendar(*(event(name, when=f"DTSTART:20310107T090000Z CATEGORIES:{name}") for name in ("sport", "music")))
    wanted = '<C:prop-filter name="CATEGORIES"><C:text-match>music</C:text-match></C:prop-filter>'
    assert find_events(path, wanted) == ["music"]


def test_a_daily_holiday_is_expanded_into_its_days():
    path = calendar(event("market", when="DTSTART;VALUE=DATE:20310104 RRULE:FREQ=WEEKLY"))
    data = '<C:calendar-data><C:expand start="20310101T000000Z" end="20310115T000000Z"/></C:calendar-data>'
    answer = send("REPORT", path, f"<C:calendar-query {SPACES}><prop>{data}</prop></C:calendar-query>")
    assert answer.text.count("RECURRENCE-ID") == 2


def test_a_task_does_not_disturb_an_expanded_view():
    path = calendar(
        ["BEGIN:VJOURNAL", "UID:j", "DTSTAMP:20300101T000000Z", "SUMMARY:Diary", "END:VJOURNAL"], event("e")
    )
    data = '<C:calendar-data><C:expand start="20300105T000000Z" end="20300110T000000Z"/></C:calendar-data>'
    query = f"<C:calendar-query {SPACES}><prop>{data}</prop></C:calendar-query>"
    assert names(send("REPORT", path, query)) == ["e", "j"]
