"""Go's text/template. Templates are interpreted, reach only data, and run on a budget."""
