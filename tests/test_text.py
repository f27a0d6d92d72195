from hypothesis import given, settings
from hypothesis import strategies as st

from loopd.text import decode

seeded = settings(derandomize=True, database=None, deadline=None)


@seeded
@given(st.text("aé€ü“ =\n\r\x01"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_text_reads_the_same_however_it_was_saved(text, encoding):
    assert decode(f"#{text}".encode(encoding))[0] == f"#{text}"


@seeded
@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"#"]), st.binary())
def test_any_bytes_come_back_as_they_were(start, rest):
    text, encoding = decode(start + b"#" + rest)
    assert text.encode(encoding) == start + b"#" + rest
