"""Runs a scenario again and again, each time with other faults, and reports the smallest that does harm."""
