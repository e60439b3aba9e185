"""Writing a file so that a crash, a power cut or a full disk leaves the old one whole."""

import os
import uuid
from pathlib import Path

from gp_explorer.errors import GpExplorerError


def write_atomically(path: Path | str, content: bytes) -> None:
    """Replace the file by `content` in one step, or leave it as it was. Makes its folder."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(target.parent)
    except OSError as error:
        raise GpExplorerError(f"cannot write {path}: {error.strerror}") from error


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
