"""Running users' code: the child process, which needs only NumPy and Stim, and the one pool."""
