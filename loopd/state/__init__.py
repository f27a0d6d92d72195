"""The event log, the notes and the ledger, each with its format version."""
