"""One reconciler for each kind. They do the I/O around the rules."""
