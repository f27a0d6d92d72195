"""What runs beside drafted invariants while they are on trial."""
