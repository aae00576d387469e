"""Takes host names, user names and local paths out of records that are about to be published.

They become <host>, <user> and <path>. `out` and the cluster's settings are left out. Names of devices, workloads and
strategies are kept, and a kernel's source changes only in its comments and `#include` lines.
"""

import getpass
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

# Names that the records are joined by, and words from fixed lists. A user may well be called `cpu` or `ok`.
KEPT = frozenset(
    (
        *("device", "workload", "strategy", "series", "sweeps", "devices", "workloads", "strategies", "target"),
        *("format", "kind", "status", "cache", "flags", "arithmetic", "unit", "language", "dtype", "axis_types"),
        *("op", "args", "call", "entry", "key", "spec", "code"),
    )
)
NOBODY = frozenset(["", "localhost", "user", "host", "path"])
_PATH = re.compile(
    r"(?:file://|(?<=-[ILBFo])|(?<![\w/.)\]*<>~+-])(?<!\w:(?=//)))(?:~[\w.-]*)?(?:/[^\s/:;,'\"`<>()\[\]{}*|=]+)+/?"
)
_QUOTED_PATH = re.compile(r"(?<=(['\"]))~?/[^\s/'\"][^'\"\n]*(?=\1)")
_HOME = re.compile(r"/(?:home|Users)/([\w.-]+)")
_PROSE = re.compile(r"/\*.*?\*/|//[^\n]*|^[ \t]*#[ \t]*(?:include|line)[^\n]*", re.DOTALL | re.MULTILINE)


def _without_folders(path: str) -> str:
    """The file's name says what was meant; a folder's may be a person's."""
    name = PurePosixPath(path).name
    return f"<path>/{name}" if PurePosixPath(name).suffix else "<path>"


def without_site(config: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that say only where a run took place."""
    public = {key: value for key, value in config.items() if key != "out"}
    if isinstance(devices := config.get("device_defs"), dict):
        public["device_defs"] = {
            name: {key: value for key, value in each.items() if key != "slurm"} if isinstance(each, dict) else each
            for name, each in devices.items()
        }
    return public


class Anonymiser:
    """`texts` are searched for home folders, whose owners may be users of another machine."""

    def __init__(self, folders: Iterable[Path], texts: Iterable[str]) -> None:
        users, folders = {name for text in texts for name in _HOME.findall(text)}, [*folders]
        with suppress(KeyError, OSError, RuntimeError):  # an account may have neither a name nor a home
            users.add(getpass.getuser())
            folders.append(Path.home())
        hosts = {socket.gethostname(), socket.gethostname().split(".")[0]}
        self._names = dict.fromkeys(users - NOBODY, "<user>") | dict.fromkeys(hosts - NOBODY, "<host>")
        names = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._name = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])")
        # Only by knowing a folder can a path with spaces in it be told from the words after it.
        self._spaced = sorted({str(each) for each in folders if " " in str(each)}, key=len, reverse=True)

    def text(self, text: str) -> str:
        if "/" in text:
            for folder in self._spaced:
                text = text.replace(folder, "/folder")
            for pattern in (_QUOTED_PATH, _PATH):
                text = pattern.sub(lambda match: _without_folders(match[0]), text)
        return self._without_names(text)

    def _without_names(self, text: str) -> str:
        return self._name.sub(lambda match: self._names[match[0]], text)

    def _prose(self, match: re.Match[str]) -> str:
        opening = match[0][:2]
        closing = "*/" if opening == "/*" else ""
        return opening + self.text(match[0][2:].removesuffix(closing)) + closing

    def fields(self, value: Any, key: str = "") -> Any:
        """Any JSON. Code must still compile, so a kernel's source changes only in comments and includes."""
        if isinstance(value, dict):
            named = self.text if key in ("configs", "quoted_gflops") else str
            fields = {named(name): self.fields(each, key if key == "sweeps" else name) for name, each in value.items()}
            if "same_as" in value and "source" in value:  # a kernel's is not code, and a node's name is not a path
                fields["source"] = self._without_names(value["source"])
            return fields
        if isinstance(value, list):
            return value if key == "samples_us" else [self.fields(each, key) for each in value]
        if not isinstance(value, str) or (key in KEPT and "/" not in value):
            return value
        if key == "source":
            return _PROSE.sub(self._prose, value)
        return _without_folders(value) if key in ("path", "files") and "/" in value else self.text(value)
