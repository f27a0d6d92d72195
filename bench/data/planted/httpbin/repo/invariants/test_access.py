from client import get
from requests.auth import HTTPDigestAuth


def test_only_the_right_password_gets_in():
    assert get("/basic-auth/ann/tulip", auth=("ann", "tulip")).json() == {"authenticated": True, "user": "ann"}
    assert get("/basic-auth/ann/tulip", auth=("ann", "daisy")).status_code == 401


def test_the_hidden_page_does_not_exist_for_strangers():
    assert get("/hidden-basic-auth/ann/tulip", auth=("ann", "tulip")).status_code == 200
    assert get("/hidden-basic-auth/ann/tulip").status_code == 404


def test_a_challenge_can_be_answered():
    assert get("/digest-auth/auth/ann/tulip", auth=HTTPDigestAuth("ann", "tulip")).status_code == 200
    assert get("/digest-auth/auth/ann/tulip", auth=HTTPDigestAuth("ann", "daisy")).status_code == 401


def test_other_sites_may_call():
    answer = get("/get", headers={"Origin": "http://app.example"})
    assert answer.headers["Access-Control-Allow-Origin"] == "http://app.example"
