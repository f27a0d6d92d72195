from dav import SPACES, between, busy, calendar, changes, detail, entry, find, names, save, send, set_detail


def test_a_saved_event_can_be_read_back():
    assert "SUMMARY:Dentist" in send("GET", calendar(a=entry("a", title="Dentist")) + "a.ics").text


def test_a_calendar_lists_its_events():
    path = calendar(a=entry("a"), b=entry("b"))
    listing = send("PROPFIND", path, f"<propfind {SPACES}><prop><getetag/></prop></propfind>", Depth="1")
    assert names(listing) == ["", "a", "b"]


def test_a_day_view_shows_that_day_only():
    path = calendar(mon=entry("mon"), tue=entry("tue", "DTSTART:20300108T090000Z DTEND:20300108T100000Z"))
    assert between(path, "20300108T0000", "20300109T0000") == ["tue"]


def test_a_weekly_class_shows_up_in_later_weeks():
    path = calendar(yoga=entry("yoga", "DTSTART:20300107T090000Z DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=4"))
    assert between(path, "20300121T0000", "20300122T0000") == ["yoga"]
    assert between(path, "20300204T0000", "20300205T0000") == []


def test_a_task_shows_up_on_the_day_it_is_due():
    path = calendar(rent=entry("rent", "DUE:20300301T120000Z", kind="VTODO"))
    assert between(path, "20300301T0000", "20300302T0000", "VTODO") == ["rent"]


def test_events_are_found_by_a_word_of_their_title():
    path = calendar(a=entry("a", title="Budget review"), b=entry("b", title="Lunch"))
    assert find(path, '<C:prop-filter name="SUMMARY"><C:text-match>budget</C:text-match></C:prop-filter>') == ["a"]


def test_a_meeting_makes_its_hour_busy():
    assert "20300107T090000Z/20300107T100000Z" in busy(calendar(a=entry("a")), "20300107T0000", "20300108T0000").text


def test_a_phone_is_told_only_what_is_new():
    path = calendar(old=entry("old"))
    _, marker = changes(path)
    save(path + "new.ics", entry("new"))
    assert changes(path, marker)[0] == ["new"]


def test_chosen_events_can_be_fetched_together():
    path = calendar(a=entry("a", title="First"), b=entry("b", title="Second"))
    query = (
        f"<C:calendar-multiget {SPACES}><prop><C:calendar-data/></prop><href>{path}b.ics</href></C:calendar-multiget>"
    )
    text = send("REPORT", path, query).text
    assert "Second" in text
    assert "First" not in text


def test_a_calendar_keeps_its_name_and_colour():
    path = calendar()
    set_detail(path, "displayname", "Work")
    set_detail(path, "A:calendar-color", "#336699")
    assert [detail(path, "displayname"), detail(path, "A:calendar-color")] == ["Work", "#336699"]


def test_a_client_can_discover_the_calendars():
    assert detail("/", "current-user-principal") == "/user/"
    assert detail("/user/", "C:calendar-home-set") == "/user/calendars/"
