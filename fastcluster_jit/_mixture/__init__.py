"""A whole mixture fit: its settings, starts and EM."""
