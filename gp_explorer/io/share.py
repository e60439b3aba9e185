"""Where the package's configuration and launch files are, and where it keeps what it makes."""

import os
from pathlib import Path

from gp_explorer.errors import GpExplorerError


def share_folder() -> Path:
    """The folder that holds `config/` and `launch/`: the checkout, or an install's share folder."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package.parent, *(above / "share" / package.name for above in package.parents)):
        if (folder / "package.xml").is_file():
            return folder
    raise GpExplorerError(f"no share/{package.name} was installed with {package}; install it again")


def home_folder(kind: str, namespace: str) -> Path:
    """Where the nodes of a namespace keep their files of one kind, unless told otherwise."""
    home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    return home / "gp_explorer" / kind / namespace.strip("/")
