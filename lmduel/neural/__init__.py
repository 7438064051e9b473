"""Neural models. Only `settings` and `families` can be imported without torch."""
