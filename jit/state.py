"""The variables of a file's own C++, which each library that is built of it has for itself."""

import re
import subprocess
from collections.abc import Iterator

_BRACKETED = re.compile(r"\([^()]*\)|<[^<>]*>|\[[^\[\]]*\]")
_NOT_THE_USERS = re.compile(r"choreo::detail::|\bstd::|\b(__|co_)|^_|[.@]| for |::warned")


def variables_of(library: str) -> Iterator[str]:
    """Their names, as far as `nm` tells them. The compiler has dropped those that nothing writes,
    unless they have external linkage.
    """
    try:
        done = subprocess.run(["nm", "-C", library], capture_output=True, text=True)
    except OSError:
        return
    for name in re.findall(r"^\w+ [bBdDuV] (.*)", done.stdout, re.MULTILINE):
        while (shorter := _BRACKETED.sub("", name)) != name:
            name = shorter
        if not _NOT_THE_USERS.search(name):
            yield name.rpartition("::")[2]
