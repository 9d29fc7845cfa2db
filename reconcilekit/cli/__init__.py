"""The `reconcilekit` command. Its interface is its command line; nothing here is for importing."""
