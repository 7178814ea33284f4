"""`python -m fastcluster_jit`."""

import sys

from .cli import main

sys.exit(main())
