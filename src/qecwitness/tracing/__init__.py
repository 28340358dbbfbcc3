"""Symbolic bits and path conditions. All of this runs inside the worker."""
