"""The real providers. They take aiobotocore clients, but do not import it."""
