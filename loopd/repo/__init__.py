"""This package does all git work: snapshots, the scratch worktree and landing."""
