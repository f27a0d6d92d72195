from dav import between, calendar, event, find_events
from views import contacts, find_by, occurrences, task, tasks_between


def test_still_tasks_show_in_their_own_time():
    path = calendar(
        task("due", "DUE:20320210T120000Z"),
        task("span", "DTSTART:20320301T090000Z DUE:20320305T090000Z"),
        task("long", "DTSTART:20320401T090000Z DURATION:PT5H"),
    )
    found = [tasks_between(path, f"2032{day}T0000", f"2032{day}T2300") for day in ("0210", "0303", "0401", "0501")]
    assert found == [["due"], ["span"], ["long"], []]


def test_still_a_series_is_expanded_without_its_cancelled_days():
    when = "DTSTART:20320105T090000Z DTEND:20320105T100000Z RRULE:FREQ=DAILY;COUNT=3 EXDATE:20320106T090000Z"
    path = calendar(event("a", when=when))
    found = occurrences(path, "20320101", "20320201")
    assert [each["RECURRENCE-ID"] for each in found] == ["20320105T090000Z", "20320107T090000Z"]
    assert between(path, "20320107T0000", "20320108T0000") == ["a"]


def test_still_whole_days_are_expanded_as_dates():
    path = calendar(event("a", when="DTSTART;VALUE=DATE:20320105 DTEND;VALUE=DATE:20320106 RRULE:FREQ=DAILY;COUNT=2"))
    assert [each["DTSTART"] for each in occurrences(path, "20320101", "20320201")] == ["20320105", "20320106"]


def test_still_plain_text_is_matched_in_each_way():
    path = contacts(anna="N:A;B;;;", hanna="N:C;D;;;")
    ways = ("equals", "starts-with", "ends-with")
    assert [find_by(path, "FN", "Anna", f'match-type="{way}"') for way in ways] == [
        ["anna"],
        ["anna"],
        ["anna", "hanna"],
    ]
    path = calendar(event("a", when="DTSTART:20320107T090000Z CATEGORIES:work,travel"), event("b"))
    assert find_events(path, '<C:prop-filter name="CATEGORIES"><C:text-match>work</C:text-match></C:prop-filter>') == [
        "a"
    ]
