"""Input checks, and the rows that a pass reads."""
