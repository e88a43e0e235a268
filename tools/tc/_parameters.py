"""What `params=` takes."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tc._errors import ArgumentError

Path = str | os.PathLike[str] | os.PathLike[bytes]
_Source = Path | Mapping[str, Any] | Mapping[tuple[str, str], Any]
Params = _Source | Iterable[_Source] | None


class Parameters(NamedTuple):
    files: tuple[bytes, ...]  # as --params spells them
    tensors: tuple[tuple[str | None, str, object], ...]  # scope, key and value


def _file(source: Path) -> bytes:
    is_plain_path = not isinstance(source, str) or (
        source != "random" and os.path.isfile(source)
    )
    return b"=" * is_plain_path + os.fsencode(source)


def _name(name: object) -> tuple[str | None, str]:
    match name:
        case str():
            return None, name
        case (str(scope), str(key)):
            return scope, key
    raise ArgumentError(f"a parameter's name is a str or (scope, key), not {name!r}")


def sort_parameters(params: Params) -> Parameters:
    sources: Iterable[object] = () if params is None else [params]
    if isinstance(params, Iterable) and not isinstance(params, str | bytes | Mapping):
        sources = params
    files = []
    tensors: list[tuple[str | None, str, object]] = []
    for source in sources:
        if isinstance(source, Mapping):
            tensors += [(*_name(name), value) for name, value in source.items()]
        elif isinstance(source, str | os.PathLike):
            files.append(_file(source))
        else:
            kind = type(source).__name__
            raise ArgumentError(f"params takes paths and mappings, not {kind}")
    return Parameters(tuple(files), tuple(tensors))
