"""What an operator serves over HTTP: the probes, the metrics and the debug route."""
