import uuid
from xml.etree import ElementTree

from client import call

SPACES = 'xmlns="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav" xmlns:R="urn:ietf:params:xml:ns:carddav"'
SPACES += ' xmlns:A="http://apple.com/ns/ical/"'


def send(method, path, body="", kind="text/xml", **headers):
    headers = {"Content-Type": kind, **{name.replace("_", "-"): value for name, value in headers.items()}}
    return call(method, path, data=body.encode(), headers=headers)


def entry(uid, fields="DTSTART:20300107T090000Z DTEND:20300107T100000Z", title="Meeting", kind="VEVENT"):
    lines = [f"BEGIN:{kind}", f"UID:{uid}", "DTSTAMP:20300101T000000Z", f"SUMMARY:{title}", *fields.split()]
    return "\r\n".join(
        ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//invariants//EN", *lines, f"END:{kind}", "END:VCALENDAR", ""]
    )


def save(path, text, **headers):
    return send("PUT", path, text, "text/calendar", **headers)


def calendar(**entries):
    """Make a calendar in which the entry x is x.ics."""
    path = f"/user/calendars/{uuid.uuid4().hex}/"
    named = "<set><prop><displayname>Calendar</displayname></prop></set>"
    assert send("MKCALENDAR", path, f"<C:mkcalendar {SPACES}>{named}</C:mkcalendar>").status_code == 201
    for name, text in entries.items():
        assert save(f"{path}{name}.ics", text).status_code == 201
    return path


def names(answer):
    assert answer.status_code == 207
    links = ElementTree.fromstring(answer.content).findall("{DAV:}response/{DAV:}href")
    return sorted(link.text.rpartition("/")[2].partition(".")[0] for link in links)


def find(path, condition, kind="VEVENT"):
    inner = f'<C:comp-filter name="VCALENDAR"><C:comp-filter name="{kind}">{condition}</C:comp-filter></C:comp-filter>'
    query = f"<C:calendar-query {SPACES}><prop><getetag/></prop><C:filter>{inner}</C:filter></C:calendar-query>"
    return names(send("REPORT", path, query, Depth="1"))


def between(path, start, end, kind="VEVENT"):
    return find(path, f'<C:time-range start="{start}00Z" end="{end}00Z"/>', kind)


def busy(path, start, end):
    query = f'<C:free-busy-query {SPACES}><C:time-range start="{start}00Z" end="{end}00Z"/></C:free-busy-query>'
    return send("REPORT", path, query, Depth="1")


def changes(path, since="", more=""):
    """Give what changed, and the marker to ask with next time."""
    asked = f"<sync-token>{since}</sync-token><sync-level>1</sync-level>{more}<prop><getetag/></prop>"
    answer = send("REPORT", path, f"<sync-collection {SPACES}>{asked}</sync-collection>")
    return names(answer), ElementTree.fromstring(answer.content).findtext("{DAV:}sync-token")


def set_detail(path, name, value):
    send(
        "PROPPATCH", path, f"<propertyupdate {SPACES}><set><prop><{name}>{value}</{name}></prop></set></propertyupdate>"
    )


def detail(path, name):
    answer = send("PROPFIND", path, f"<propfind {SPACES}><prop><{name}/></prop></propfind>", Depth="0")
    return "".join(ElementTree.fromstring(answer.content).find(".//{DAV:}prop").itertext())


def find_text(path, field, text, options=""):
    return find(path, f'<C:prop-filter name="{field}"><C:text-match {options}>{text}</C:text-match></C:prop-filter>')


def expanded(path, start, end, field):
    """Give one field of each occurrence of the entry at this path."""
    data = f'<C:calendar-data><C:expand start="{start}T000000Z" end="{end}T000000Z"/></C:calendar-data>'
    query = f"<C:calendar-multiget {SPACES}><prop>{data}</prop><href>{path}</href></C:calendar-multiget>"
    lines = send("REPORT", path.rpartition("/")[0] + "/", query).text.splitlines()
    return [line.rpartition(":")[2] for line in lines if line.startswith(field)]
