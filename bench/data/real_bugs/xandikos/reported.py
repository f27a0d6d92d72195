from dav import between, busy, calendar, changes, detail, entry, save, set_detail


def test_a_phone_can_ask_for_a_few_changes_at_a_time():
    path = calendar(a=entry("a"), b=entry("b"), c=entry("c"))
    assert len(changes(path, more="<limit><nresults>2</nresults></limit>")[0]) == 2


def test_a_calendar_keeps_its_place_in_the_list():
    path = calendar()
    set_detail(path, "A:calendar-order", "3")
    assert detail(path, "A:calendar-order") == "3"


def test_saving_a_second_copy_of_an_event_is_an_error():
    assert save(calendar(a=entry("a")) + "copy.ics", entry("a")).status_code == 412


def test_one_week_of_a_class_can_be_cancelled():
    fields = "DTSTART:20300107T090000Z DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=3 EXDATE:20300114T090000Z"
    path = calendar(yoga=entry("yoga", fields))
    assert between(path, "20300114T0000", "20300115T0000") == []
    assert between(path, "20300121T0000", "20300122T0000") == ["yoga"]


def test_a_description_may_have_several_lines():
    assert save(calendar() + "a.ics", entry("a", r"DTSTART:20300107T090000Z DESCRIPTION:one\ntwo")).status_code == 201


def test_an_event_with_no_end_does_not_disturb_the_busy_times():
    path = calendar(a=entry("a"), b=entry("b", "DTSTART:20300107T150000Z"))
    assert "20300107T090000Z/20300107T100000Z" in busy(path, "20300107T0000", "20300108T0000").text


def test_a_series_may_end_on_a_plain_date():
    path = calendar(run=entry("run", "DTSTART:20300107T090000Z DURATION:PT1H RRULE:FREQ=DAILY;UNTIL=20300110"))
    assert between(path, "20300108T0000", "20300109T0000") == ["run"]


def test_a_task_does_not_show_before_it_starts():
    path = calendar(tax=entry("tax", "DTSTART:20300601T090000Z DUE:20300610T090000Z", kind="VTODO"))
    assert between(path, "20300101T0000", "20300102T0000", "VTODO") == []
