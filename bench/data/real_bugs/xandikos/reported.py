from dav import (
    between,
    busy,
    calendar,
    changes,
    detail,
    entry,
    expanded,
    find_text,
    save,
    set_detail,
)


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


def test_a_weekly_chore_shows_up_in_later_weeks():
    fields = "DTSTART:20300107T090000Z DUE:20300107T170000Z RRULE:FREQ=WEEKLY;COUNT=4"
    path = calendar(bins=entry("bins", fields, kind="VTODO"))
    assert between(path, "20300121T1200", "20300121T1300", "VTODO") == ["bins"]


def test_a_weekly_day_off_lasts_all_day_however_often_a_client_asks():
    path = calendar(off=entry("off", "DTSTART;VALUE=DATE:20300107 RRULE:FREQ=WEEKLY;COUNT=4"))
    assert [between(path, "20300114T1200", "20300114T1300") for _ in range(8)] == [["off"]] * 8


def test_a_search_matches_part_of_a_title():
    path = calendar(a=entry("a", title="Budget review"), b=entry("b", title="Lunch"))
    assert find_text(path, "SUMMARY", "budget") == ["a"]


def test_an_occurrence_is_named_by_its_time_in_utc():
    path = calendar(yoga=entry("yoga", "DTSTART:20300107T090000Z DURATION:PT1H RRULE:FREQ=DAILY;COUNT=2")) + "yoga.ics"
    assert expanded(path, "20300101", "20300201", "RECURRENCE-ID") == ["20300107T090000Z", "20300108T090000Z"]
