import base64

from client import call, get


def test_query_is_echoed():
    assert get("/get?colour=red&size=9").json()["args"] == {"colour": "red", "size": "9"}


def test_a_repeated_parameter_keeps_every_value():
    assert get("/get?tag=a&tag=b&tag=c").json()["args"] == {"tag": ["a", "b", "c"]}


def test_posted_json_and_forms_come_back():
    assert call("POST", "/post", json={"n": [1, 2]}).json()["json"] == {"n": [1, 2]}
    assert call("PUT", "/put", data={"city": "Oslo"}).json()["form"] == {"city": "Oslo"}


def test_binary_bodies_come_back_intact():
    body = bytes([0xFB, 0xFF, 0xFE, 0x00, 0x3E])
    echoed = call("POST", "/post", data=body).json()["data"]
    assert echoed == "data:application/octet-stream;base64," + base64.b64encode(body).decode()


def test_text_in_the_path_is_decoded():
    for text in ("plain words", "what???>>>"):
        assert get("/base64/" + base64.urlsafe_b64encode(text.encode()).decode()).text == text


def test_proxy_details_are_hidden_unless_asked_for():
    sent = {"X-Request-Id": "r-1", "Via": "edge", "X-Team": "blue"}
    assert set(get("/headers", headers=sent).json()["headers"]) & set(sent) == {"X-Team"}
    assert set(get("/headers?show_env=1", headers=sent).json()["headers"]) >= set(sent)


def test_the_caller_behind_a_proxy_is_identified():
    for path in ("/ip", "/get"):
        assert get(path, headers={"X-Forwarded-For": "192.0.2.7"}).json()["origin"] == "192.0.2.7"


def test_cookies_are_set_and_listed():
    assert get("/cookies/set?flavour=oat").cookies["flavour"] == "oat"
    assert get("/cookies", cookies={"flavour": "oat"}).json() == {"cookies": {"flavour": "oat"}}
