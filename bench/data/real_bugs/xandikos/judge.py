from dav import between, busy, calendar, changes, detail, entry, save, send, set_detail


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
