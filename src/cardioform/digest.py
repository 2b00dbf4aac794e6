"""Short hashes of content. Stored cohorts and models hold them, so the same content must always give the same one."""

import hashlib


def digest(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]
