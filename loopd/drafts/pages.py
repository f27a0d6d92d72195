"""Read the links and the forms of an HTML page."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

MAX_BYTES = 300_000
MAX_TEXT_CHARS = 1000


@dataclass
class HtmlForm:
    action: str
    user: str = ""  # the name of its first input for text
    passwords: list[str] = field(default_factory=list)


class HtmlPage(HTMLParser):
    def __init__(self, body: bytes) -> None:
        super().__init__()
        self.links: list[str] = []
        self.forms: list[HtmlForm] = []  # those that are posted
        self.text = ""  # of its body
        self._form, self._tag = HtmlForm(""), ""
        self.feed(body[:MAX_BYTES].decode(errors="replace").replace("<![", "<!"))  # older parsers raise on that
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        self._tag = tag
        kind, name = given.get("type", "text").lower(), given.get("name", "")
        if tag in ("a", "link") and "href" in given:
            self.links.append(given["href"])
        elif tag == "form":
            self._form = HtmlForm(given.get("action", ""))
            self.forms += [self._form] if given.get("method", "").lower() == "post" else []
        elif tag == "input" and name and kind == "password":
            self._form.passwords.append(name)
        elif tag == "input" and kind in ("text", "email"):
            self._form.user = self._form.user or name

    def handle_data(self, data: str) -> None:
        if self._tag not in ("script", "style", "title") and len(self.text) < MAX_TEXT_CHARS:
            self.text += f" {data.strip()}".rstrip()

    @property
    def login_form(self) -> HtmlForm | None:
        return next((each for each in self.forms if each.user and len(each.passwords) == 1), None)
