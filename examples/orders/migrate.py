"""Apply each file in migrations/ that the database has not had yet."""

import os
from pathlib import Path

import psycopg

with psycopg.connect(os.environ["DATABASE_URL"]) as database:
    database.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
    for file in sorted(Path("migrations").glob("*.sql")):
        if database.execute("INSERT INTO migrations VALUES (%s) ON CONFLICT DO NOTHING", [file.name]).rowcount:
            database.execute(file.read_text())
