"""Drive `manage.py test`, Jest, Vitest, `node --test` and `go test` with nothing added to the project."""
