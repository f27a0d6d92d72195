from loopd.traffic.calls import Call, HttpReply, HttpRequest
from loopd.traffic.matching import replies_to


def calls(invariant, *answered):
    return [Call(HttpRequest("POST", path), HttpReply(status), "localhost:1", invariant) for path, status in answered]


def statuses(new, old):
    return [[each.status for each in found] for found in replies_to(new, [old], ())]


def test_an_invariants_calls_are_matched_in_order_though_their_ids_have_shifted():
    old = calls("pay", ("/deals/13/pay", 200), ("/deals/14/pay", 409))
    assert statuses(calls("pay", ("/deals/14/pay", 200), ("/deals/15/pay", 409)), old) == [[200], [409]]


def test_where_no_invariant_is_known_equal_requests_are_matched_first():
    old = calls("", ("/order?n=2", 422), ("/users/7", 200))
    new = calls("", ("/order?n=1", 201), ("/order?n=2", 422), ("/users/8", 200))
    assert statuses(new, old) == [[], [422], [200]]
