from dav import SPACES, address_book, between, calendar, describe, detail, event, find_events, ics, names, send
from views import contacts, find_by, occurrences, task, tasks_between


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


def test_a_finished_task_shows_until_it_was_due_and_no_longer():
    fields = "DTSTART:20310601T080000Z DUE:20310602T080000Z CREATED:20310101T080000Z COMPLETED:20310601T120000Z"
    path = calendar(task("paint", fields))
    assert tasks_between(path, "20310601T2000", "20310601T2100") == ["paint"]
    assert tasks_between(path, "20310701T0000", "20310702T0000") == []


def test_a_finished_task_shows_until_it_was_due_or_else_on_the_day_it_was_done():
    path = calendar(task("call", "CREATED:20310101T080000Z COMPLETED:20310120T120000Z"))
    assert tasks_between(path, "20310120T0000", "20310121T0000") == ["call"]
    assert tasks_between(path, "20310601T0000", "20310602T0000") == []


def test_one_day_of_a_festival_can_be_renamed_or_moved():
    days = "RECURRENCE-ID;VALUE=DATE:203101{:02} DTSTART;VALUE=DATE:203101{:02} DTEND;VALUE=DATE:203101{:02}".format
    series = event("m", "Market", "DTSTART;VALUE=DATE:20310104 DTEND;VALUE=DATE:20310105 RRULE:FREQ=WEEKLY;COUNT=4")
    path = calendar()
    send("PUT", path + "m.ics", ics(series, event("m", "Opening", days(4, 4, 5)), event("m", "Late", days(18, 19, 20))))
    found = sorted((each["DTSTART"], each["SUMMARY"]) for each in occurrences(path, "20310101", "20310201"))
    assert found == [("20310104", "Opening"), ("20310111", "Market"), ("20310119", "Late"), ("20310125", "Market")]


def test_one_day_of_a_festival_can_be_renamed_as_can_one_meeting():
    series = event("s", "Standup", "DTSTART:20310106T090000Z DTEND:20310106T100000Z RRULE:FREQ=DAILY;COUNT=2")
    other = event("s", "Review", "RECURRENCE-ID:20310107T090000Z DTSTART:20310107T140000Z DTEND:20310107T150000Z")
    path = calendar()
    send("PUT", path + "s.ics", ics(series, other))
    assert sorted(each["SUMMARY"] for each in occurrences(path, "20310101", "20310201")) == ["Review", "Standup"]


def test_contacts_are_found_by_their_family_name_or_first_name():
    path = contacts(x="N:Moreau;Ines;;;", y="N:Tanaka;Jun;;;")
    assert [find_by(path, "N", text) for text in ("TANAKA", "ines", "nobody")] == [["y"], ["x"], []]
    assert find_by(path, "N", "moreau", 'negate-condition="yes"') == ["y"]


def test_contacts_are_found_by_their_family_name_or_address():
    path = contacts(x="N:A;B;;;\nADR:;;1 Quay;Porto;;4000;PT", y="N:C;D;;;\nADR:;;2 Hill;Bergen;;5003;NO")
    assert [find_by(path, "ADR", text) for text in ("porto", "hill")] == [["x"], ["y"]]


def test_an_occurrence_does_not_itself_repeat_by_any_rule():
    start = "DTSTART:20310303T180000Z DTEND:20310303T190000Z RRULE:FREQ=DAILY;COUNT=3 "
    for more in (
        "RDATE:20310310T180000Z",
        "EXRULE:FREQ=WEEKLY;COUNT=1",
        "EXDATE:20310304T180000Z RDATE:20310311T180000Z",
    ):
        found = occurrences(calendar(event("choir", when=start + more)), "20310301", "20310401")
        assert found
        assert not {"RRULE", "RDATE", "EXRULE", "EXDATE"} & {name for each in found for name in each}
