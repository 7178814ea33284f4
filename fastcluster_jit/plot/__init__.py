"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns the `Axes`."""

from .._io.extras import import_extra

import_extra("matplotlib", "plot", "fcj.plot")

from .curves import convergence, selection  # noqa: E402
from .heatmaps import profiles  # noqa: E402
from .maps import clusters, ellipses  # noqa: E402

__all__ = ["clusters", "convergence", "ellipses", "profiles", "selection"]
