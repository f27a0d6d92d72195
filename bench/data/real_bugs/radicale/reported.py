from dav import SPACES, address_book, calendar, describe, detail, event, find_events, ics, names, send
from views import contacts, find_by, occurrences, task, tasks_between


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


def test_a_finished_task_shows_until_it_was_due():
    fields = "DTSTART:20300301T090000Z DUE:20300310T090000Z CREATED:20300201T090000Z COMPLETED:20300202T090000Z"
    assert tasks_between(calendar(task("tax", fields)), "20300305T0000", "20300306T0000") == ["tax"]


def test_one_day_of_a_festival_can_be_renamed():
    series = event("fair", "Fair", "DTSTART;VALUE=DATE:20300501 DTEND;VALUE=DATE:20300502 RRULE:FREQ=DAILY;COUNT=3")
    when = "RECURRENCE-ID;VALUE=DATE:20300502 DTSTART;VALUE=DATE:20300502 DTEND;VALUE=DATE:20300503"
    path = calendar()
    assert send("PUT", path + "fair.ics", ics(series, event("fair", "Parade", when))).status_code == 201
    assert sorted(each["SUMMARY"] for each in occurrences(path, "20300430", "20300510")) == ["Fair", "Fair", "Parade"]


def test_contacts_are_found_by_their_family_name():
    assert find_by(contacts(a="N:Okafor;Ada;;;", b="N:Lindqvist;Bo;;;"), "N", "okafor") == ["a"]


def test_an_occurrence_does_not_itself_repeat():
    when = "DTSTART:20300107T090000Z DTEND:20300107T100000Z RRULE:FREQ=DAILY;COUNT=2 RDATE:20300120T090000Z"
    found = occurrences(calendar(event("yoga", when=when)), "20300101", "20300201")
    assert ["RDATE" in each for each in found] == [False] * 3
