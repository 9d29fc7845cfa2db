"""Ready-made controllers, built on the public API alone."""
