"""Where to keep what is slow to find out, and never needed."""

import os
import sys
from pathlib import Path


def cache_folder() -> Path:
    """Where this platform keeps a user's caches."""
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
    if os.path.isabs(base):
        return Path(base, "jaxgames")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "jaxgames"
