"""The cluster that a test is given: it runs operators on either server, and records what they send."""
