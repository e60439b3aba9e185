"""The folder that a command writes its results to."""

import json
import tempfile
from pathlib import Path
from typing import Any

from gp_explorer.errors import GpExplorerError
from gp_explorer.io.atomic import write_atomically


def make_folder(folder: Path) -> None:
    """Make the folder and try writing in it, so that a long run does not end in a refusal."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise GpExplorerError(f"cannot write in {folder}: {error.strerror}") from error


def write_json(path: Path, content: Any) -> None:
    """Write indented JSON atomically."""
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode(errors="replace"))
