from xml.etree import ElementTree

from dav import SPACES, address_book, card, names, send


def task(uid, fields):
    return ["BEGIN:VTODO", f"UID:{uid}", "DTSTAMP:20300101T000000Z", "SUMMARY:Task", *fields.split(), "END:VTODO"]


def tasks_between(path, start, end):
    inner = f'<C:comp-filter name="VTODO"><C:time-range start="{start}00Z" end="{end}00Z"/></C:comp-filter>'
    wanted = f'<C:filter><C:comp-filter name="VCALENDAR">{inner}</C:comp-filter></C:filter>'
    return names(send("REPORT", path, f"<C:calendar-query {SPACES}><prop><getetag/></prop>{wanted}</C:calendar-query>"))


def occurrences(path, start, end):
    """Give each occurrence of the events as its fields, by name."""
    data = f'<C:calendar-data><C:expand start="{start}T000000Z" end="{end}T000000Z"/></C:calendar-data>'
    answer = send("REPORT", path, f"<C:calendar-query {SPACES}><prop>{data}</prop></C:calendar-query>")
    assert answer.status_code == 207
    text = "".join(each.text or "" for each in ElementTree.fromstring(answer.content).iterfind(".//{*}calendar-data"))
    events = [part.partition("END:VEVENT")[0].strip() for part in text.split("BEGIN:VEVENT")[1:]]
    return [{line.split(":")[0].split(";")[0]: line.split(":")[-1] for line in each.splitlines()} for each in events]


def contacts(**lines):
    """Make an address book whose cards each have these lines, in place of the usual N."""
    path = address_book()
    for uid, own in lines.items():
        text = card(uid, uid).replace(f"N:{uid};;;;", own.replace("\n", "\r\n"))
        assert send("PUT", f"{path}{uid}.vcf", text).status_code == 201
    return path


def find_by(path, field, text, options=""):
    inner = f'<R:prop-filter name="{field}"><R:text-match {options}>{text}</R:text-match></R:prop-filter>'
    query = f"<R:addressbook-query {SPACES}><prop><getetag/></prop><R:filter>{inner}</R:filter></R:addressbook-query>"
    return names(send("REPORT", path, query))
