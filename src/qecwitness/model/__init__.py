"""What can go wrong: the fault model, Stim loading, codes, noise and traces."""
