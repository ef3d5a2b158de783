"""Writing a file so that no reader ever sees a part of it."""

import os
from contextlib import suppress


def replace_file(path: str, data: bytes, *, executable: bool = False) -> None:
    """An existing file keeps its permissions, unless `executable`. A failure leaves it as it is."""
    draft = os.path.join(os.path.dirname(path), f".choreo-{os.urandom(6).hex()}")
    try:
        mode = 0o777 if executable else 0o666
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        if not executable:
            with suppress(FileNotFoundError):
                os.chmod(draft, os.stat(path).st_mode & 0o777)
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
