from dav import address_book, find_people, send


def test_a_contact_is_served_as_a_card():
    answer = send("GET", address_book(p="Plumber") + "p.vcf")
    assert answer.headers["Content-Type"].startswith("text/vcard")
    assert "FN:Plumber" in answer.text


def test_contacts_are_found_by_their_first_letters():
    path = address_book(a="Bakery", b="Old Bank", c="Garage")
    assert find_people(path, "ba", "starts-with") == ["a"]
