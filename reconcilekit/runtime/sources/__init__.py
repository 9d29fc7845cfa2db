"""From events to keys: a controller's sources, the predicates that filter their events, and the handlers."""
