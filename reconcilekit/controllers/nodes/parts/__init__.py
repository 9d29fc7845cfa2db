"""The controllers: each does the I/O around one set of decisions."""
