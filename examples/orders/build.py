"""Compile catalogue.csv, which people edit, into the prices in cents that the service reads."""

import csv
import json
from decimal import Decimal
from pathlib import Path

rows = csv.DictReader(Path("catalogue.csv").read_text().splitlines())
prices = {row["item"]: int(Decimal(row["price"]) * 100) for row in rows}
Path("build").mkdir(exist_ok=True)
Path("build/prices.json").write_text(json.dumps(prices))
