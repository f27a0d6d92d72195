from dav import (
    ANN,
    BOB,
    address_book,
    between,
    calendar,
    card,
    changes,
    describe,
    detail,
    event,
    find_people,
    ics,
    move,
    new_path,
    send,
)


def test_all_day():
    path = calendar(event("d", when="DTSTART;VALUE=DATE:20311224"))
    assert between(path, "20311224T2358", "20311224T2359") == ["d"]
    assert between(path, "20311225T0000", "20311225T0001") == []
    assert between(path, "20311223T2300", "20311224T0000") == []


def test_recurrence():
    path = calendar(event("r", when="DTSTART:20310301T120000Z DTEND:20310301T130000Z RRULE:FREQ=DAILY;COUNT=3"))
    found = [between(path, f"2031030{day}T1230", f"2031030{day}T1245") for day in (1, 2, 3, 4)]
    assert found == [["r"], ["r"], ["r"], []]
    assert between(path, "20310302T1400", "20310302T1500") == []


def test_text():
    path = address_book(a="Town Library", b="Lib", c="Vet")
    assert find_people(path, "libr", "contains") == ["a"]
    assert find_people(path, "lib", "contains") == ["a", "b"]
    assert find_people(path, "lib", "equals") == ["b"]


def test_sync():
    path = calendar(event("kept"), event("edited"), event("gone"))
    everything, marker = changes(path)
    assert everything == ["edited", "gone", "kept"]
    send("PUT", path + "edited.ics", ics(event("edited", "Later")))
    send("DELETE", path + "gone.ics")
    assert changes(path, marker)[0] == ["edited", "gone"]


def test_export():
    path = calendar(event("x", "Swim"))
    describe(path, "Sport", "Pool times")
    lines = send("GET", path).text.splitlines()
    assert {"SUMMARY:Swim", "X-WR-CALNAME;VALUE=TEXT:Sport", "X-WR-CALDESC;VALUE=TEXT:Pool times"} <= set(lines)
    assert lines.count("END:VCALENDAR") == lines.count("VERSION:2.0") == 1


def test_import():
    path = new_path()
    send("PUT", path, ics(["X-WR-CALNAME:Choir"], event("x"), event("y")))
    assert detail(path, "displayname") == "Choir"


def test_card_type():
    assert detail(address_book(v="Vet") + "v.vcf", "getcontenttype").startswith("text/vcard;")


def test_privacy():
    assert send("PROPFIND", address_book(v="Vet"), user=BOB).status_code == 403
    assert send("PROPFIND", "/bob/", user=BOB).status_code == 207
    assert send("PROPFIND", "/bob/", user=ANN).status_code == 403


def test_versions():
    path = address_book(v="Vet") + "v.vcf"
    first = send("GET", path).headers["ETag"]
    second = send("PUT", path, card("v", "New Vet"), If_Match=first).headers["ETag"]
    assert send("PUT", path, card("v", "Old Vet"), If_Match=first).status_code == 412
    assert send("DELETE", path, If_Match=first).status_code == 412
    assert send("DELETE", path, If_Match=second).status_code == 200


def test_create_only():
    path = address_book() + "v.vcf"
    assert [send("PUT", path, card("v", "Vet"), If_None_Match="*").status_code for _ in range(2)] == [201, 412]


def test_identity():
    path = address_book(v="Vet")
    assert send("PUT", path + "w.vcf", card("v", "Vet")).status_code == 409
    assert send("PUT", path + "v.vcf", card("w", "Vet")).status_code == 409


def test_existing_collection():
    path = address_book(v="Vet")
    assert send("MKCALENDAR", path).status_code == 409
    assert send("GET", path + "v.vcf").status_code == 200


def test_overwrite():
    one, other = address_book(v="One"), address_book(v="Other")
    assert move(one + "v.vcf", other + "v.vcf") == 412
    assert move(one + "v.vcf", other + "v.vcf", overwrite="T") == 204
    assert "FN:One" in send("GET", other + "v.vcf").text


def test_kinds_stay_apart():
    assert move(address_book(v="Vet") + "v.vcf", calendar() + "v.vcf") == 403
