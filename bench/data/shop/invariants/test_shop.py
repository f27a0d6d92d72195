from client import call


def test_total_includes_shipping():
    assert call("total", price=7, quantity=2) == 19


def test_greeting_names_the_customer():
    assert "Ada" in call("greeting", name="Ada")
