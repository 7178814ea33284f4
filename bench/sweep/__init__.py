"""The sweep: every public call, with default settings, on inputs that the race does not use."""
