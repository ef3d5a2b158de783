"""The cache folder: files stored under a key, valid while the files they came from are unchanged.

An entry is a manifest, `KEY.json`, and a file with a name that is never reused. Both appear by
renaming, the manifest last, so readers need no lock and an interrupted writer leaves no entry.
The manifest starts with a checksum of itself, and holds one of the file.
"""

import hashlib
import json
import os
import re
import stat
import time
import zlib
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from typing import NamedTuple

from choreo_dialect.files import replace_file

from .errors import ToolError

DEFAULT_BYTES = 1 << 30
IN_USE_SECONDS = 2  # Another process may be about to run a file that it has just looked up.
ABANDONED_SECONDS = 3600
WORK_PREFIX = "work-"

Stamps = dict[str, str]


def digest(parts: Iterable[bytes | str]) -> str:
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()


def stamp(path: str) -> str:
    """Text that changes whenever the file does. It is empty if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def stamps_since(started_ns: int, paths: Iterable[str]) -> Stamps | None:
    """The stamps of files that a build read, or None if one changed while it ran."""
    stamps = {path: stamp(path) for path in paths}
    now_ns = time.time_ns()
    changed = (int(text.split()[2]) for text in stamps.values() if " " in text)
    return None if any(started_ns < moment <= now_ns for moment in changed) else stamps


def _checksum(path: str) -> str:
    """A checksum of the contents and the permissions, as a program needs its execute bit."""
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()} {checksum} {os.fstat(file.fileno()).st_mode & 0o700}"


class Entry(NamedTuple):
    path: str
    text: str
    inputs: list[str]


class Store:
    def __init__(self) -> None:
        self.limit = _limit()
        self.folder = _usable_folder()

    def lookup(self, key: str) -> Entry | None:
        manifest = self._manifest(key)
        try:
            with open(manifest, "rb") as file:
                seal, _, content = file.read().partition(b"\n")
            if seal != digest([content]).encode():
                return None
            name, checksum, text, stamps = json.loads(content)
            path = os.path.join(self.folder, name)
            if any(stamp(p) != s for p, s in stamps.items()) or _checksum(path) != checksum:
                return None
            os.utime(path)
            os.utime(manifest)
        except OSError:
            return None
        return Entry(path, text, list(stamps))

    def publish(self, key: str, built: str, text: str, stamps: Stamps | None) -> str:
        """Moves `built` into the store and returns its path. Without stamps, no lookup finds it."""
        name = f"{key}-{os.urandom(6).hex()}{os.path.splitext(built)[1]}"
        path = os.path.join(self.folder, name)
        checksum = _checksum(built)
        os.replace(built, path)
        os.utime(path)
        if stamps is not None:
            content = json.dumps([name, checksum, text, stamps])
            with suppress(OSError):  # The build is usable even if it cannot be cached.
                self.forget(key)  # or the new manifest would inherit the old permissions
                replace_file(self._manifest(key), f"{digest([content])}\n{content}".encode())
        self._trim(keep=(name, key + ".json"))
        return path

    def forget(self, key: str) -> None:
        with suppress(OSError):
            os.unlink(self._manifest(key))

    @contextmanager
    def workspace(self) -> Generator[str]:
        """A temporary folder on the store's file system."""
        import shutil
        import tempfile

        # TemporaryDirectory would be removed by any forked child that exits.
        folder, owner = tempfile.mkdtemp(prefix=WORK_PREFIX, dir=self.folder), os.getpid()
        try:
            yield folder
        finally:
            if os.getpid() == owner:
                shutil.rmtree(folder, ignore_errors=True)

    def _manifest(self, key: str) -> str:
        return os.path.join(self.folder, key + ".json")

    def _trim(self, keep: tuple[str, ...]) -> None:
        """Removes abandoned workspaces, then the least recently used files beyond the limit."""
        import shutil

        files: list[tuple[float, int, str]] = []
        now = time.time()
        for name in os.listdir(self.folder):
            path = os.path.join(self.folder, name)
            with suppress(OSError):  # Another process may be trimming too.
                status = os.lstat(path)
                if re.match(r"[0-9a-f]{32}[-.]", name):
                    files.append((status.st_mtime, status.st_size, name))
                elif name.startswith(WORK_PREFIX) and now - status.st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(path)
        excess = sum(size for _, size, _ in files) - self.limit
        for used, size, name in sorted(files):
            if excess > 0 and name not in keep and abs(now - used) > IN_USE_SECONDS:
                excess -= size
                with suppress(OSError):
                    os.unlink(os.path.join(self.folder, name))


def _limit() -> int:
    text = os.environ.get("CHOREO_CACHE_BYTES") or str(DEFAULT_BYTES)
    if not text.isdecimal():
        raise ToolError(f"CHOREO_CACHE_BYTES must be a number of bytes, not {text!r}")
    return int(text)


def _is_private(folder: str) -> bool:
    """Create `folder` if needed, and check that only we can write to it, as we run its files."""
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        status = os.lstat(folder)
        no_exec = os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)
    except OSError:
        return False
    return (
        stat.S_ISDIR(status.st_mode)
        and status.st_uid == os.geteuid()
        and not status.st_mode & 0o022
        and not no_exec
        and os.access(folder, os.R_OK | os.W_OK | os.X_OK)
    )


def _usable_folder() -> str:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.path.abspath(os.environ.get("CHOREO_CACHE_DIR") or os.path.join(caches, "choreo"))
    with suppress(OSError):
        os.makedirs(root, mode=0o700, exist_ok=True)
    # A folder of our own inside it, as the one named may be shared or hold other things.
    preferred = os.path.join(root, "builds")
    if _is_private(preferred):
        return preferred

    import tempfile

    with suppress(OSError):
        fallback = os.path.join(tempfile.gettempdir(), f"choreo-builds-{os.geteuid()}")
        if _is_private(fallback):
            return fallback
    raise ToolError(f"cannot keep builds in {root}: set CHOREO_CACHE_DIR to a writable folder")
