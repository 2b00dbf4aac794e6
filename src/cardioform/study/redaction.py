"""Keeping paths out of a subject's message."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cardioform.study.tasks import Task

_REST_OF_PATH = r"""[^\s'"]*[^\s'".,:;)]"""


def without_paths(message: str, task: Task) -> str:
    """The message without the task's own paths, whose folders may be named after patients, or any absolute path."""
    message = message.encode(errors="replace").decode()
    if not {"/", "\\"} & set(message):
        return message
    paths = {form for path in _paths(task.payload) for form in (path, path.absolute())}
    texts = {str(path) for path in paths if len(path.parts) > 1}
    texts |= {str(parent / "_")[:-1] for path in paths for parent in path.parents if parent.name}
    for text in sorted(texts | {text.replace("\\", "\\\\") for text in texts}, key=len, reverse=True):
        if text in message:
            message = re.sub(rf"{re.escape(text)}({_REST_OF_PATH})?", "<path>", message)
    return re.sub(rf"""(?<![\w>)/])([A-Za-z]:)?[/\\][^\s'"/\\]*[/\\]{_REST_OF_PATH}""", "<path>", message)


def _paths(payload: Any) -> Iterator[Path]:
    if isinstance(payload, Path):
        yield payload
    elif dataclasses.is_dataclass(payload):
        yield from _paths(vars(payload))
    elif isinstance(payload, dict | list | tuple):
        for item in payload.values() if isinstance(payload, dict) else payload:
            yield from _paths(item)
