from dav import between, calendar, entry, find_text


def test_still_events_show_in_their_own_time_however_often_a_client_asks():
    path = calendar(
        once=entry("once", "DTSTART:20320105T090000Z DTEND:20320105T110000Z"),
        day=entry("day", "DTSTART;VALUE=DATE:20320107 DTEND;VALUE=DATE:20320108"),
    )
    for _ in range(3):
        found = [between(path, f"2032{day}T1000", f"2032{day}T1030") for day in ("0105", "0106", "0107")]
        assert found == [["once"], [], ["day"]]


def test_still_a_task_shows_when_it_is_due():
    path = calendar(rent=entry("rent", "DUE:20320301T120000Z", kind="VTODO"))
    assert between(path, "20320301T0000", "20320302T0000", "VTODO") == ["rent"]
    assert between(path, "20320401T0000", "20320402T0000", "VTODO") == []


def test_still_a_whole_title_is_found():
    assert find_text(calendar(x=entry("x", title="Lunch"), y=entry("y", title="Gym")), "SUMMARY", "lunch") == ["x"]
