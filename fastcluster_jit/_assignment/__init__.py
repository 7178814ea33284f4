"""Finding each row's nearest centre while skipping most distances."""
