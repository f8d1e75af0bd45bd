"""The solvers of the extra `search`, each in a child process."""
