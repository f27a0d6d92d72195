import uuid
from xml.etree import ElementTree

from client import URL, call

ANN, BOB = ("ann", "tulip"), ("bob", "fern")
SPACES = 'xmlns="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav" xmlns:R="urn:ietf:params:xml:ns:carddav"'


def send(method, path, body="", user=ANN, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return call(method, path, data=body.encode(), auth=user, headers=headers)


def new_path():
    return f"/ann/{uuid.uuid4().hex}/"


def event(uid, summary="Meeting", when="DTSTART:20300107T090000Z DTEND:20300107T100000Z"):
    return ["BEGIN:VEVENT", f"UID:{uid}", "DTSTAMP:20300101T000000Z", f"SUMMARY:{summary}", *when.split(), "END:VEVENT"]


def ics(*parts):
    lines = [line for part in parts for line in part]
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//invariants//EN", *lines, "END:VCALENDAR", ""])


def card(uid, name):
    return f"BEGIN:VCARD\r\nVERSION:3.0\r\nUID:{uid}\r\nFN:{name}\r\nN:{name};;;;\r\nEND:VCARD\r\n"


def calendar(*events):
    """A new calendar, in which the event with the UID x is x.ics."""
    path = new_path()
    assert send("MKCALENDAR", path).status_code == 201
    for lines in events:
        assert send("PUT", f"{path}{lines[1].removeprefix('UID:')}.ics", ics(lines)).status_code == 201
    return path


def address_book(**people):
    path = new_path()
    kind = "<resourcetype><collection/><R:addressbook/></resourcetype>"
    assert send("MKCOL", path, f"<mkcol {SPACES}><set><prop>{kind}</prop></set></mkcol>").status_code == 201
    for uid, name in people.items():
        assert send("PUT", f"{path}{uid}.vcf", card(uid, name)).status_code == 201
    return path


def move(source, target, overwrite="F"):
    return send("MOVE", source, Destination=URL + target, Overwrite=overwrite).status_code


def names(answer):
    assert answer.status_code == 207
    links = ElementTree.fromstring(answer.content).findall("{DAV:}response/{DAV:}href")
    return sorted(link.text.rpartition("/")[2].partition(".")[0] for link in links)


def find_events(path, condition):
    inner = f'<C:comp-filter name="VCALENDAR"><C:comp-filter name="VEVENT">{condition}</C:comp-filter></C:comp-filter>'
    query = f"<C:calendar-query {SPACES}><prop><getetag/></prop><C:filter>{inner}</C:filter></C:calendar-query>"
    return names(send("REPORT", path, query))


def between(path, start, end):
    return find_events(path, f'<C:time-range start="{start}00Z" end="{end}00Z"/>')


def find_people(path, text, how):
    inner = f'<R:prop-filter name="FN"><R:text-match match-type="{how}">{text}</R:text-match></R:prop-filter>'
    query = f"<R:addressbook-query {SPACES}><prop><getetag/></prop><R:filter>{inner}</R:filter></R:addressbook-query>"
    return names(send("REPORT", path, query))


def changes(path, since=""):
    """What changed, and the marker to ask with next time."""
    query = f"<sync-collection {SPACES}><sync-token>{since}</sync-token><prop><getetag/></prop></sync-collection>"
    answer = send("REPORT", path, query)
    return names(answer), ElementTree.fromstring(answer.content).findtext("{DAV:}sync-token")


def describe(path, title, about):
    values = f"<displayname>{title}</displayname><C:calendar-description>{about}</C:calendar-description>"
    send("PROPPATCH", path, f"<propertyupdate {SPACES}><set><prop>{values}</prop></set></propertyupdate>")


def detail(path, name):
    answer = send("PROPFIND", path, f"<propfind {SPACES}><prop><{name}/></prop></propfind>", Depth="0")
    return ElementTree.fromstring(answer.content).findtext(f".//{{DAV:}}{name}")
