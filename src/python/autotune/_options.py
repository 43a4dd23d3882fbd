"""Python's values as the text that the program's flags, the library and the provider all take."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, SupportsIndex

from ._errors import InputError

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Extent = SupportsIndex | tuple[int, int] | range
Dims = Mapping[str, Extent]
Shapes = Mapping[str, Sequence[Extent]]
Typical = Mapping[str, int | Sequence[int]]
Values = Mapping[str, float]
Math = Literal["float32", "tf32", "bfloat16", "float16"]


def checked(keyword: str, text: str) -> str:
    if not text:
        raise InputError(f"{keyword} is empty")
    if "\0" in text:
        raise InputError(f"{keyword}: {text!r} holds a null character")
    return text


def path_text(keyword: str, path: Path) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{keyword} must be a path, not {type(path).__name__}")
    return checked(keyword, os.fsdecode(path))


def path_texts(keyword: str, paths: Paths | None) -> list[str]:
    if paths is None:
        return []
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        return [path_text(keyword, paths)]
    return [path_text(keyword, path) for path in paths]


def cache_text(cache: Path | bool | None) -> str | None:
    """Nothing for the user's own cache. A folder is absolute, as it may be written to much later."""
    if cache is None or cache is True:
        return None
    if cache is False or cache == "off":
        return "off"
    return os.path.abspath(os.path.expanduser(path_text("cache", cache)))


def _whole(number: SupportsIndex) -> str:
    return str(operator.index(number))


def _extent(extent: Any) -> str:
    if isinstance(extent, range) and extent and extent.step == 1:
        return f"{extent[0]}..{extent[-1]}"
    if isinstance(extent, tuple | list) and len(extent) == 2:
        return "..".join(map(_whole, extent))
    return _whole(extent)


def _shape(shape: Any) -> str:
    return "x".join(map(_extent, shape))


def _sizes(sizes: Any) -> str:
    return ",".join(map(_whole, sizes)) if isinstance(sizes, Iterable) else _whole(sizes)


def _number(value: Any) -> str:
    return str(int(value) if int(value) == value else float(value))


_FORMS: dict[str, tuple[Callable[[Any], str], str]] = {
    "dims": (_extent, '{"batch": 1, "tokens": (1, 512)}'),
    "shapes": (_shape, '{"image": [1, 3, (32, 960), 224]}'),
    "typical": (_sizes, '{"tokens": [16, 128]}'),
    "values": (_number, '{"sr": 16000}'),
}


def bindings(keyword: str, mapping: Mapping[str, Any] | None) -> list[str]:
    """Each entry as NAME=TEXT. A value that is already text, such as "1..512", stays as it is."""
    spell, example = _FORMS[keyword]
    if mapping is None:
        return []
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{keyword} must be a dictionary such as {example}, not {type(mapping).__name__}")
    texts = []
    for name, value in mapping.items():
        try:
            text = value if isinstance(value, str) else spell(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{keyword}: {name!r} cannot be {value!r}\n  hint: write it as in {keyword}={example}"
            ) from None
        texts.append(checked(keyword, f"{name}={text}"))
    return texts
