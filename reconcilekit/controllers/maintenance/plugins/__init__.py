"""The built-in plugin types. Files reach them by the names in `Registry.default()`."""
