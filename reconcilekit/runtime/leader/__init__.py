"""How replicas agree on who works: the Lease protocol, the leader election, and shards."""
