"""`--config` and `--configfile` as people write them. Snakemake answers each of these slips with a traceback."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tinysweep.core.errors import UserError

FILE_FLAGS, SETTING_FLAGS = ("--configfile", "--configfiles"), ("--config", "-C")
TARGETS = ("all", "tables", "figures", "winners", "export", "ablation", "paper")
TARGET = re.compile("|".join([*TARGETS, r"sweep_[\w.-]+"]))


@dataclass
class ConfigFlags:
    files: list[Path] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)
    tail: list[str] = field(default_factory=list)  # from `--` on

    def add_setting(self, word: str) -> None:
        key, equals, value = word.partition("=")
        last = next(reversed(self.settings), None)
        if not equals and last and self.settings[last].endswith(","):
            self.settings[last] += word
        elif not equals or not re.fullmatch(r"[A-Za-z_][\w-]*\w(\.[\w-]+)*", key):
            raise UserError(f"--config takes KEY=VALUE, as in devices=cpu,cuda or timing.cache=cold, and got {word!r}")
        elif key in self.settings:
            raise UserError(f"--config gives {key!r} twice")
        else:
            self.settings[key] = value

    def words(self) -> list[str]:
        """Each flag once, since Snakemake heeds only the last."""
        files = [FILE_FLAGS[0], *map(str, self.files)] if self.files else []
        settings = [SETTING_FLAGS[0], *(_nested(*pair) for pair in self.settings.items())] if self.settings else []
        return [*self.others, *files, *settings, *self.tail]


def _nested(key: str, value: str) -> str:
    """a.b=c becomes a={b: 'c'}."""
    first, *inner = key.split(".")
    if inner and not value.startswith(("[", "{")):
        value = "'" + value.replace("'", "''") + "'"
    for name in reversed(inner):
        value = f"{{{name}: {value}}}"
    return f"{first}={value}"


def read_flags(arguments: Sequence[str]) -> ConfigFlags:
    """A target that follows one of the flags is still a target."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags, current = ConfigFlags(tail=list(arguments[end:])), ""
    for word in arguments[:end]:
        if word.startswith("-"):
            current, _, value = word.partition("=")
            if current in FILE_FLAGS + SETTING_FLAGS and not (word := value):
                continue
        if current not in FILE_FLAGS + SETTING_FLAGS:
            flags.others.append(word)
        elif TARGET.fullmatch(word) and not os.path.isfile(word):
            flags.others.insert(0, word)
        elif current in FILE_FLAGS:
            flags.files.append(Path(os.path.expanduser(word)))
        else:
            flags.add_setting(word)
    return flags
