"""The process that runs users' code. It imports only NumPy and Stim."""
