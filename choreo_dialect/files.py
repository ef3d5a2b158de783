"""Writing a file so that no reader ever sees a part of it."""

import os
from contextlib import suppress


def replace_file(path: str, data: bytes) -> None:
    """An existing file keeps its permissions. After an OSError, it is as it was."""
    draft = os.path.join(os.path.dirname(path), f".choreo-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            file.write(data)
        with suppress(FileNotFoundError):
            os.chmod(draft, os.stat(path).st_mode & 0o777)
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
