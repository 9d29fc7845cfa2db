"""What the API server knows of its own kinds: their shapes, defaults and checks, as tables wherever that serves."""
