"""Keeping the secrets in `scale.beam` out of whatever is stored or shown.

Any runner may define an option that takes a secret. So a value is kept only if it is known to be
harmless, or if it names an environment variable, as in `--token=${TOKEN}`.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trinity_tf.errors import InputError

WITHHELD = "<withheld>"

_HARMLESS_OPTIONS = re.compile(
    "--(runner|job_name|project|region|(worker_)?zone|(worker_)?machine_type|disk_size_gb"
    "|(max_|direct_)?num_workers|direct_running_mode|(max_)?parallelism|(temp|staging)_location"
    "|(job|artifact)_endpoint|environment_type|sdk_container_image|flink_master|spark_master_url"
    "|dask_(client_address|connection_timeout|npartitions|partition_size))"
)
_PLAIN_VALUE = re.compile(r"[\w.:/\[\]*-]*")  # An address with a login or a query is not plain.
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_NAME = re.compile(r"--[\w.-]+")
_MIN_FRAGMENT = 4


@dataclass(frozen=True)
class _Word:
    """One entry of the list: `--name=value`, `--name`, or the value of the name before it."""

    option: str
    prefix: str
    value: str

    @property
    def is_harmless(self) -> bool:
        is_known = _HARMLESS_OPTIONS.fullmatch(self.option) and _PLAIN_VALUE.fullmatch(self.value)
        return bool(is_known or not self.value)

    @property
    def variable(self) -> str | None:
        match = _VARIABLE.fullmatch(self.value)
        return match[1] if match else None


def storable(options: Sequence[str]) -> list[str]:
    """The options, with `WITHHELD` for each value that may be a secret."""
    return [
        word.prefix + (word.value if word.is_harmless or word.variable else WITHHELD)
        for word in _words(options)
    ]


def resolved(options: Sequence[str]) -> list[str]:
    """The options to run with. Raises if a value was withheld, or its variable is not set."""
    result = []
    for word in _words(options):
        option = word.option or "an option"
        if word.value == WITHHELD:
            raise InputError(
                f"scale.beam: the value of {option} was not stored, as it may be a secret; pass "
                "--config, in which a value written as ${NAME} is read from the environment"
            )
        if word.variable and word.variable not in os.environ:
            raise InputError(f"scale.beam: {option} needs the environment variable {word.variable}")
        result.append(word.prefix + (os.environ[word.variable] if word.variable else word.value))
    return result


def redact(message: str, options: Sequence[str]) -> str:
    """`message` without the secrets in `options`, or parts of them such as a URL's password."""
    secrets = set()
    for word in _words(resolved(options)):
        if not word.is_harmless:
            parts = re.findall(r"\w+", word.value)
            secrets |= {word.value, *(part for part in parts if len(part) >= _MIN_FRAGMENT)}
    patterns = [
        re.escape(secret) if len(secret) >= _MIN_FRAGMENT else rf"(?<!\w){re.escape(secret)}(?!\w)"
        for secret in sorted(secrets, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), WITHHELD, message) if patterns else message


def _words(options: Sequence[str]) -> Iterator[_Word]:
    awaiting_value = ""
    for entry in options:
        name, equals, value = entry.partition("=")
        if _NAME.fullmatch(name):
            yield _Word(name, name + equals, value)
            awaiting_value = "" if equals else name
        else:
            yield _Word(awaiting_value, "", entry)
            awaiting_value = ""
