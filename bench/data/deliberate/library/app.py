"""This service lends books."""

import settings
from auth import current_user
from fastapi import Depends, FastAPI, HTTPException
from schemas import Member, Review

app = FastAPI()
BOOKS = [{"id": number, "title": f"Volume {number}"} for number in range(1, 201)]
LOANS = {1: {"book": 7, "borrower": "ada", "weeks": 3}}


@app.get("/health")
def health():
    return {"ok": True}


@app.get("/books")
def books(size: int = 20):
    return BOOKS[: min(size, settings.MAX_PAGE_SIZE)]


@app.get("/search")
def search(q: str):
    return [book for book in BOOKS if q in book["title"]]


@app.get("/stats")
def stats():
    return {"books": len(BOOKS), "loans": len(LOANS)}


@app.get("/loans/{number}")
def loan(number: int, user: dict = Depends(current_user)):  # noqa: B008
    if number not in LOANS:
        raise HTTPException(404)
    return LOANS[number]


@app.post("/loans/{number}/renew")
def renew(number: int, weeks: int):
    return {**LOANS[number], "weeks": LOANS[number]["weeks"] + weeks}


@app.get("/fine")
def fine(days: int):
    return {"cents": days * 20}


@app.post("/members", status_code=201)
def join(member: Member):
    return member


@app.post("/reviews", status_code=201)
def review(review: Review):
    return review
