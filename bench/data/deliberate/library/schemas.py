from pydantic import BaseModel


class Member(BaseModel):
    name: str
    postcode: str | None = None


class Review(BaseModel):
    book: int
    stars: int
    text: str = ""
