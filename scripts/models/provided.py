"""Opens a model through the provider, and finds out what the provider did with it."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime

NAME = "AutotuneExecutionProvider"
WARNING, FATAL = 2, 4


def provided(model: Path | bytes, threads: int, *, watched: bool = False, **options: Any) -> Any:
    """A `watched` session logs its warnings, and can be asked for `nodes_taken`."""
    import autotune.onnxruntime  # here, since loading it is part of what opening costs

    onnxruntime.set_default_logger_severity(WARNING if watched else FATAL)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", str(int(watched)))
    session = autotune.onnxruntime.InferenceSession(model, settings, **options)
    # After an error Python would go on without the provider, and every comparison would pass.
    session.disable_fallback()
    if session.get_providers()[0] != NAME:
        raise RuntimeError(f"the session opened without {NAME}")
    return session


def nodes_taken(session: Any) -> int:
    parts = session.get_provider_graph_assignment_info()
    return sum(len(part.get_nodes()) for part in parts if part.ep_name == NAME)


@contextmanager
def provider_warnings() -> Iterator[list[str]]:
    """Filled when the block ends. ONNX Runtime logs to standard error, and its own lines are dropped."""
    warnings: list[str] = []
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield warnings
        finally:
            os.dup2(original, 2)
            os.close(original)
        captured.seek(0)
        warnings += re.findall(r"\[W:onnxruntime.*? autotune:.*?\] ([^\x1b\n]*)", captured.read())
