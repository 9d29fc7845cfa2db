"""The Manager and its builder: what is registered, the permissions for that, and how it starts and stops."""
