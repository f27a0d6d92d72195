"""A coding agent as a provider: a command that edits a throwaway checkout."""
