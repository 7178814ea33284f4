"""Lloyd's algorithm, for rows in memory and in passes."""
