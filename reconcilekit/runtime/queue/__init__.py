"""The work queue, and the rate limiters that decide how long a key waits before a retry."""
