"""What `reconcilekit manifests` writes, and the dry run of `setup` from which it learns that."""
