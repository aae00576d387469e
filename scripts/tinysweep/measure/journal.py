"""Work in progress, one JSON line per finished step, so that a job that is killed can carry on."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

HEADER = {"format": "tinysweep.journal", "version": 1}


def spec_in(path: Path) -> str | None:
    """That of the job that wrote a journal."""
    with suppress(OSError, ValueError, KeyError, TypeError), path.open("rb") as lines:
        return str(json.loads(lines.readline())["spec"])
    return None


class Journal:
    """A journal that was written under another spec is started afresh, and a line that was cut is dropped."""

    def __init__(self, path: Path, spec: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        header = f"{json.dumps({**HEADER, 'spec': spec})}\n".encode()
        self.replayed: dict[str, Any] = {}
        self._file = path.open("a+b", buffering=0)
        good = 0
        with path.open("rb") as lines:
            if lines.readline() == header:
                good = len(header)
                for line in lines:
                    try:
                        key, value = json.loads(line if line.endswith(b"\n") else b"")
                    except (ValueError, TypeError):
                        break
                    self.replayed[key], good = value, good + len(line)
        self._file.truncate(good)
        if not good:
            self._write(header)

    def _write(self, data: bytes) -> None:
        while data:
            data = data[self._file.write(data) :]

    def add(self, key: str, value_json: str) -> None:
        self._write(f"[{json.dumps(key)},{value_json}]\n".encode())

    def close(self) -> None:
        self._file.close()
