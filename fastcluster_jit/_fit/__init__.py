"""Seeding, Lloyd's algorithm, EM, and the loop that runs them."""
