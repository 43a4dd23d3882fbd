"""ONNX Runtime with autotune's kernels: use this module's `InferenceSession` in place of its own."""

import ctypes
import functools
import os
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._errors import Error, InputError
from ._files import LIBRARY
from ._options import Math, Path, Paths, cache_text, path_text, path_texts

try:
    import onnxruntime as _ort  # type: ignore[import-untyped, import-not-found, unused-ignore]
except ModuleNotFoundError as error:
    if error.name != "onnxruntime":
        raise
    raise ModuleNotFoundError(
        "autotune.onnxruntime needs ONNX Runtime, which is not installed\n"
        '  hint: pip install "onnxruntime>=1.25"',
        name=error.name,
    ) from None

__all__ = ["PROVIDER", "InferenceSession", "library_path"]

PROVIDER = "AutotuneExecutionProvider"
_CPU = "CPUExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]

_registering = threading.Lock()


@functools.cache
def library_path() -> str:
    """The plug-in, for `onnxruntime.register_execution_provider_library`."""
    if not hasattr(ctypes.CDLL(LIBRARY, ctypes.RTLD_LOCAL), "CreateEpFactories"):
        raise Error(
            "this build of autotune has no provider, as ONNX Runtime's headers were not found\n"
            "  hint: install the wheel that scripts/wheel makes, or build again with ONNXRUNTIME_HEADERS "
            "set to the folder of onnxruntime_ep_c_api.h"
        )
    return LIBRARY


def _register() -> None:
    if [int(number) for number in re.findall(r"\d+", _ort.__version__)[:2]] < [1, 25]:
        raise Error(
            f"autotune's provider needs ONNX Runtime 1.25 or later, and this is {_ort.__version__}\n"
            "  hint: pip install --upgrade onnxruntime"
        )
    # ONNX Runtime is asked each time, since the caller may have registered or unregistered the library.
    with _registering:
        if all(device.ep_name != PROVIDER for device in _ort.get_ep_devices()):
            _ort.register_execution_provider_library("autotune", library_path())


def _log_lines(log: Paths | None) -> str:
    paths = [os.path.abspath(path) for path in path_texts("log", log)]
    for path in paths:
        if "\n" in path:
            raise InputError(
                f"log: the provider cannot take the path {path!r}\n  hint: rename it to one line"
            )
    return "\n".join(paths)


def _with_ours(
    ours: Mapping[str, str],
    providers: Sequence[Provider] | None,
    provider_options: Sequence[Mapping[str, Any]] | None,
) -> list[tuple[str, dict[str, Any]]]:
    """Ours goes first, unless the caller has given it a place."""
    if isinstance(providers, str):
        raise InputError(f"providers must be a list, such as [{providers!r}]")
    pairs = [(entry, {}) if isinstance(entry, str) else entry for entry in providers or []]
    if provider_options is not None and pairs:
        if len(provider_options) != len(pairs):
            raise InputError("providers and provider_options must be lists of the same length")
        pairs = [(name, {**own, **more}) for (name, own), more in zip(pairs, provider_options, strict=True)]
    names = [name for name, _ in pairs]
    if PROVIDER not in names:
        pairs.insert(0, (PROVIDER, {}))
    if _CPU not in names:  # ONNX Runtime would add it too, but with a warning about the nodes that we leave
        pairs.append((_CPU, {}))
    return [(name, {**ours, **options} if name == PROVIDER else dict(options)) for name, options in pairs]


class InferenceSession(_ort.InferenceSession):  # type: ignore[misc, no-any-unimported, unused-ignore]
    """An `onnxruntime.InferenceSession` with autotune's provider first.

    log: the logs whose winners are used. A task with no record gets its default kernel.
    explain: print what the provider takes, what it leaves and why, and each compile.
    workload: a file to which the tasks and sizes that runs meet are written, for `autotune.tune`.
    take: "all" also takes the parts that would not pay.
    math, exact: as for `autotune.tune`.
    cache: the folder of compiled code, or False for none.

    The other arguments are ONNX Runtime's.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        log: Paths | None = None,
        explain: bool = False,
        workload: Path | None = None,
        take: Literal["paying", "all"] | None = None,
        math: Math | None = None,
        exact: bool = False,
        cache: Path | bool | None = None,
        # ONNX Runtime's default is to go on without a provider that refuses its options.
        enable_fallback: bool | int = False,
        **kwargs: Any,
    ) -> None:
        for keyword in ("dims", "shapes", "threads", "logs"):  # ONNX Runtime ignores what it does not know
            if keyword in kwargs:
                raise TypeError(
                    f"InferenceSession takes no {keyword!r}\n  hint: any size works as it is, the threads "
                    "are SessionOptions.intra_op_num_threads, and log= takes a list"
                )
        if sess_options is not None and not isinstance(sess_options, _ort.SessionOptions):
            raise TypeError(f"sess_options must be an onnxruntime.SessionOptions, not {sess_options!r}")
        options = {
            "threads": str(0 if sess_options is None else max(0, sess_options.intra_op_num_threads)),
            "log": _log_lines(log),
            "explain": "1" if explain else None,
            "workload": None if workload is None else os.path.abspath(path_text("workload", workload)),
            "take": take,
            "math": math,
            "exact": "1" if exact else None,
            "cache": cache_text(cache),
        }
        given = {key: text for key, text in options.items() if text}
        initialize = super().__init__

        def open_with(ours: Mapping[str, str]) -> None:
            # These go into a copy of `sess_options`, so that it can be used again.
            listed = _with_ours(ours, providers, provider_options)
            try:
                initialize(path_or_bytes, sess_options, listed, enable_fallback=enable_fallback, **kwargs)
            except RuntimeError as error:
                # ONNX Runtime puts a line of its own source before the provider's refusal.
                _, found, refusal = str(error).partition("INVALID_ARGUMENT : autotune: ")
                if not found:
                    raise
                raise InputError(refusal.rstrip()) from None

        _register()
        try:
            open_with(given)
        except Exception as error:
            if f"No opset import for domain '{PROVIDER}'" not in str(error):
                raise
            open_with(given | {"bodies": "0"})  # it has inlined a function around a body that we took
        if PROVIDER not in self.get_providers() and not enable_fallback:
            raise Error(f"ONNX Runtime opened the model without {PROVIDER}\n  hint: its log says why")
