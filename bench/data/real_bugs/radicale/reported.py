from dav import SPACES, address_book, calendar, describe, detail, event, find_events, ics, names, send


def test_contacts_without_a_phone_number_can_be_listed():
    wanted = '<R:filter><R:prop-filter name="TEL"><R:is-not-defined/></R:prop-filter></R:filter>'
    query = f"<R:addressbook-query {SPACES}><prop><getetag/></prop>{wanted}</R:addressbook-query>"
    assert names(send("REPORT", address_book(p="Plumber"), query)) == ["p"]


def test_one_request_can_change_two_details_of_a_calendar():
    path = calendar()
    describe(path, "Work", "Shifts")
    steps = "<set><prop><C:calendar-description>Leave</C:calendar-description></prop></set>"
    steps += "<set><prop><displayname>Office</displayname></prop></set>"
    send("PROPPATCH", path, f"<propertyupdate {SPACES}>{steps}</propertyupdate>")
    assert detail(path, "displayname") == "Office"
    assert "Leave" in send("GET", path).text


def test_an_event_can_be_moved_behind_a_reverse_proxy():
    home, work = calendar(event("a")), calendar()
    proxy = {"X_Forwarded_Host": "dav.invalid", "X_Forwarded_Proto": "https", "X_Forwarded_Port": "443"}
    assert send("MOVE", home + "a.ics", Destination=f"https://dav.invalid{work}a.ics", **proxy).status_code == 201


def test_an_invitation_to_one_meeting_of_a_series_is_accepted():
    when = "RECURRENCE-ID:20300114T090000Z DTSTART:20300114T100000Z DTEND:20300114T110000Z"
    assert send("PUT", calendar() + "one.ics", ics(event("one", when=when))).status_code == 201


def test_events_are_found_by_their_category():
    path = calendar(event("a", when="DTSTART:20300107T090000Z CATEGORIES:work,travel"), event("b"))
    wanted = '<C:prop-filter name="CATEGORIES"><C:text-match>travel</C:text-match></C:prop-filter>'
    assert find_events(path, wanted) == ["a"]


def test_a_daily_holiday_is_expanded_into_its_days():
    path = calendar(
        event("fair", when="DTSTART;VALUE=DATE:20300501 DTEND;VALUE=DATE:20300502 RRULE:FREQ=DAILY;COUNT=3")
    )
    data = '<C:calendar-data><C:expand start="20300430T000000Z" end="20300510T000000Z"/></C:calendar-data>'
    answer = send("REPORT", path, f"<C:calendar-query {SPACES}><prop>{data}</prop></C:calendar-query>")
    assert answer.text.count("RECURRENCE-ID") == 3


def test_a_task_does_not_disturb_an_expanded_view():
    path = calendar(["BEGIN:VTODO", "UID:t", "DTSTAMP:20300101T000000Z", "SUMMARY:Pay the rent", "END:VTODO"])
    data = '<C:calendar-data><C:expand start="20300101T000000Z" end="20300201T000000Z"/></C:calendar-data>'
    answer = send("REPORT", path, f"<C:calendar-query {SPACES}><prop>{data}</prop></C:calendar-query>")
    assert "Pay the rent" in answer.text
