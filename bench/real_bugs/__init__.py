"""The benchmark of real bugs. Its README gives the method."""
