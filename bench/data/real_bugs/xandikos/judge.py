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
    send,
    set_detail,
)


def test_a_phone_can_ask_for_a_few_changes_at_a_time():
    path = calendar(x=entry("x"), y=entry("y"))
    assert [len(changes(path, more=f"<limit><nresults>{n}</nresults></limit>")[0]) for n in (1, 5)] == [1, 2]


def test_a_calendar_keeps_its_place_in_the_list():
    path = calendar(x=entry("x"))
    for place in ("10", "7"):
        set_detail(path, "A:calendar-order", place)
        assert detail(path, "A:calendar-order") == place


def test_saving_a_second_copy_of_an_event_is_an_error():
    answer = save(calendar() + "x.ics", "This is no calendar.")
    assert answer.status_code == 412
    assert "valid-calendar-data" in answer.text


def test_one_week_of_a_class_can_be_cancelled():
    fields = "DTSTART:20310303T180000Z DURATION:PT2H RRULE:FREQ=DAILY;COUNT=5 EXDATE:20310304T180000Z,20310305T180000Z"
    path = calendar(choir=entry("choir", fields))
    assert between(path, "20310304T0000", "20310306T0000") == []
    assert between(path, "20310306T0000", "20310307T0000") == ["choir"]


def test_a_description_may_have_several_lines():
    path = calendar() + "x.ics"
    save(path, entry("x", title=r"Shopping\nMilk"))
    assert r"Shopping\nMilk" in send("GET", path).text


def test_an_event_with_no_end_does_not_disturb_the_busy_times():
    path = calendar(x=entry("x", "DTSTART:20310505T080000Z"))
    assert busy(path, "20310501T0000", "20310601T0000").status_code == 200


def test_a_series_may_end_on_a_plain_date():
    fields = "DTSTART:20310303T180000Z DURATION:PT1H RRULE:FREQ=WEEKLY;UNTIL=20310318T000000"
    path = calendar(swim=entry("swim", fields))
    assert between(path, "20310317T0000", "20310318T0000") == ["swim"]
    assert between(path, "20310324T0000", "20310325T0000") == []


def test_a_task_does_not_show_before_it_starts():
    path = calendar(paint=entry("paint", "DTSTART:20310801T000000Z DUE:20310803T000000Z", kind="VTODO"))
    assert between(path, "20310701T0000", "20310731T0000", "VTODO") == []
    assert between(path, "20310802T0000", "20310802T1200", "VTODO") == ["paint"]


def test_a_weekly_chore_shows_up_in_later_weeks_however_often_a_client_asks():
    fields = "DTSTART:20310303T080000Z DUE:20310305T080000Z RRULE:FREQ=WEEKLY;COUNT=3"
    path = calendar(report=entry("report", fields, kind="VTODO"))
    for _ in range(4):  # after a few queries, the server answers from an index
        assert between(path, "20310311T1200", "20310311T1300", "VTODO") == ["report"]
        assert between(path, "20310317T0000", "20310318T0000", "VTODO") == ["report"]
        assert between(path, "20310401T0000", "20310402T0000", "VTODO") == []


def test_a_weekly_chore_shows_up_in_later_weeks_with_its_own_due_date():
    fields = "DTSTART:20310303T080000Z DUE:20310305T080000Z RRULE:FREQ=WEEKLY;COUNT=3"
    path = calendar(report=entry("report", fields, kind="VTODO")) + "report.ics"
    assert expanded(path, "20310309", "20310316", "DUE") == ["20310312T080000Z"]


def test_a_weekly_day_off_lasts_all_day_however_often_a_client_asks_and_no_longer():
    path = calendar(
        rent=entry("rent", "DTSTART;VALUE=DATE:20310301 RRULE:FREQ=MONTHLY;COUNT=3"),
        bell=entry("bell", "DTSTART:20310301T000000Z RRULE:FREQ=MONTHLY;COUNT=3"),
    )
    for _ in range(4):
        assert between(path, "20310401T1800", "20310401T1900") == ["rent"]
        assert between(path, "20310331T2300", "20310401T0100") == ["bell", "rent"]
        assert between(path, "20310402T0100", "20310402T0200") == []


def test_a_search_matches_part_of_a_title_or_any_field_however_often_a_client_asks():
    path = calendar(
        x=entry("x", "DTSTART:20310107T090000Z LOCATION:Boathouse CATEGORIES:rowing,club", "Spring regatta"),
        y=entry("y", "DTSTART:20310107T090000Z LOCATION:Hall CATEGORIES:music", "Spring"),
    )
    assert find_text(path, "LOCATION", "house") == ["x"]
    assert find_text(path, "CATEGORIES", "rowing") == ["x"]
    for _ in range(3):
        assert find_text(path, "SUMMARY", "REGAT") == ["x"]
        assert find_text(path, "SUMMARY", "Spring regatta") == ["x"]
        assert find_text(path, "SUMMARY", "regatta", 'negate-condition="yes"') == ["y"]


def test_an_occurrence_is_named_by_its_time_in_utc_from_any_zone():
    fields = "DTSTART;TZID=Europe/Berlin:20310324T180000 DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=2"
    path = calendar(choir=entry("choir", fields)) + "choir.ics"
    assert expanded(path, "20310301", "20310501", "RECURRENCE-ID") == ["20310324T170000Z", "20310331T160000Z"]


def test_an_occurrence_is_named_by_its_time_in_utc_unless_it_has_no_zone():
    path = calendar(
        day=entry("day", "DTSTART;VALUE=DATE:20310303 RRULE:FREQ=DAILY;COUNT=1"),
        wake=entry("wake", "DTSTART:20310303T070000 DURATION:PT1H RRULE:FREQ=DAILY;COUNT=1"),
    )
    found = [expanded(f"{path}{name}.ics", "20310301", "20310401", "RECURRENCE-ID") for name in ("day", "wake")]
    assert found == [["20310303"], ["20310303T070000"]]
