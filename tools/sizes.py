"""Numbers of bytes, as people write them."""

import re


def byte_count(text: str) -> int | None:
    """For a text such as 2048, 48K or 1MiB."""
    match = re.fullmatch(r"(\d{1,18}) ?([KMG]?)(?:i?B)?", text, re.IGNORECASE)
    return match and int(match[1]) << 10 * ("", "K", "M", "G").index(match[2].upper())
