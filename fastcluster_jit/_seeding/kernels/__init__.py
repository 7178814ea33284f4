"""The compiled loops of `_seeding`."""
