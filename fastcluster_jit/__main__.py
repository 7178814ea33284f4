"""`python -m fastcluster_jit`."""

from .cli import run

run()
