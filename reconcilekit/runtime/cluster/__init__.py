"""Connections to clusters, each with its cache and its clients. They need no Manager."""
