from fastapi import Header, HTTPException

USERS = {"ada-token": {"name": "ada", "librarian": True}, "bob-token": {"name": "bob", "librarian": False}}


def current_user(x_token: str = Header("")):
    if x_token not in USERS:
        raise HTTPException(401)
    return USERS[x_token]
