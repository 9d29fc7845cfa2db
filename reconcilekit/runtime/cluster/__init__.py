"""A connection to one cluster, with its cache and its clients. It needs no Manager."""
