"""The words that every room above shares: a reconcile's request, its outcome, and the run that is under way."""
