"""A deal, from the buyer's request to the seller's payment."""

from dataclasses import dataclass
from typing import Any

import buyer
import sellers
import wholesaler
from errors import Refusal
from escrow import Escrow


@dataclass
class Deal:
    id: int
    brief: str
    urgency: str
    budget: float
    bids: list[sellers.Bid]
    escrow: Escrow


book: dict[int, Deal] = {}


def post(request: Any) -> Deal:
    brief = request.get("brief")
    urgency = request.get("urgency", "routine")
    budget = request.get("budget")
    invited = request.get("invite", list(sellers.SELLERS))
    if brief not in sellers.BRIEFS or urgency not in wholesaler.URGENCIES:
        raise Refusal(400, f"brief must be one of {sellers.BRIEFS}, and urgency one of {wholesaler.URGENCIES}")
    if not isinstance(budget, (int, float)) or budget <= 0 or not isinstance(invited, list):
        raise Refusal(400, "budget must be a positive number, and invite a list of sellers")
    bids = buyer.rank(sellers.bids(invited, brief, urgency), budget)
    deal = Deal(len(book) + 1, brief, urgency, budget, bids, Escrow(payer="buyer"))
    book[deal.id] = deal
    return deal


def find(number: str) -> Deal:
    if int(number) not in book:
        raise Refusal(404, f"there is no deal {number}")
    return book[int(number)]


def award(number: str) -> Deal:
    deal = find(number)
    if not deal.bids:
        raise Refusal(409, "no bid is within the budget")
    winner = deal.bids[0]
    deal.escrow.award(winner.seller, winner.price)
    if winner.seller == "reseller":
        deal.escrow.subcontract("wholesaler", wholesaler.price(deal.urgency))
    return deal


def deliver(number: str) -> Deal:
    deal = find(number)
    deal.escrow.deliver()
    return deal


def release(number: str) -> Deal:
    deal = find(number)
    deal.escrow.release()
    return deal
