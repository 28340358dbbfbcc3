"""Solving a traced run for the faults that would act otherwise."""
