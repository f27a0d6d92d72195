"""All git: snapshots, the scratch worktree, landing."""
