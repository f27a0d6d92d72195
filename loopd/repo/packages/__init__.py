"""The scratch worktree gets its own copy of the installed packages, which git does not hold."""
