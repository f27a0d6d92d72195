from dav import between, calendar, changes, describe, detail, event, find_events, ics, new_path, send


def test_a_saved_event_can_be_read_back():
    path = calendar(event("a", "Dentist"))
    assert "SUMMARY:Dentist" in send("GET", path + "a.ics").text


def test_a_day_view_shows_that_day_only():
    path = calendar(event("mon"), event("tue", when="DTSTART:20300108T090000Z DTEND:20300108T100000Z"))
    assert between(path, "20300108T0000", "20300109T0000") == ["tue"]


def test_a_holiday_lasts_into_the_evening():
    path = calendar(event("holiday", when="DTSTART;VALUE=DATE:20300501"))
    assert between(path, "20300501T1800", "20300501T1900") == ["holiday"]
    assert between(path, "20300502T0800", "20300502T0900") == []


def test_a_weekly_class_shows_up_in_later_weeks():
    path = calendar(event("yoga", when="DTSTART:20300107T090000Z DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=4"))
    assert between(path, "20300121T0000", "20300122T0000") == ["yoga"]
    assert between(path, "20300204T0000", "20300205T0000") == []


def test_events_are_found_by_a_word_of_their_title():
    path = calendar(event("a", "Budget review"), event("b", "Lunch"))
    wanted = '<C:prop-filter name="SUMMARY"><C:text-match>budget</C:text-match></C:prop-filter>'
    assert find_events(path, wanted) == ["a"]


def test_a_phone_is_told_only_what_is_new():
    path = calendar(event("old"))
    _, marker = changes(path)
    send("PUT", path + "new.ics", ics(event("new")))
    assert changes(path, marker)[0] == ["new"]


def test_an_export_holds_every_event():
    exported = send("GET", calendar(event("a"), event("b"))).text
    assert exported.count("BEGIN:VEVENT") == 2


def test_an_export_says_what_the_calendar_is():
    path = calendar()
    describe(path, "Work", "Shifts and leave")
    lines = send("GET", path).text.splitlines()
    labels = [line.partition(":")[2] for line in lines if line.startswith("X-WR-")]
    assert sorted(labels) == ["Shifts and leave", "Work"]


def test_an_imported_calendar_keeps_its_title():
    path = new_path()
    send("PUT", path, ics(["X-WR-CALNAME:Football"], event("a")))
    assert detail(path, "displayname") == "Football"
