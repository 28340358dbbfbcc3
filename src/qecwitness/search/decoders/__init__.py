"""The search for a decoder's failures: feeding it, examining its answers, isolating."""
