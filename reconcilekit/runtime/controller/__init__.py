"""A controller: the reconciler classes that users write, and the workers that run them."""
