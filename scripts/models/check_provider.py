"""Compares what ONNX Runtime computes through the provider with what it computes alone.

Each model is called several times in one session, at other sizes where it has open dimensions. One that
lacks its weights gets seeded ones. ONNX's node cases run with the default options, and with take=all.
"""

import argparse
import multiprocessing
import os
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import TypeVar

from agreement import comparable, worst_share
from catalogue import files_in
from feeds import feeds_for
from provided import nodes_taken, provided, provider_warnings
from provider_cases import Case, Verdict, all_cases, judge, plain_outputs
from seeded import with_weights

Result = TypeVar("Result")
TAKES = ["paying", "all"]
# They compile quickly, and have among them a branch, open dimensions, quantisation and a detector's end.
QUICK_MODELS = {"silero_vad_op18", "tiny_transformer", "kws_int8_qdq", "yolox_nano_nms"}
QUICK_STRIDE = 25
CORES = len(os.sched_getaffinity(0))
worker = threading.local()


def isolated(call: Callable[[], Result], if_crashed: Result) -> Result:
    """In this thread's own process, so that a crash has one culprit and the rest go on."""
    if not getattr(worker, "process", None):
        worker.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        result: Result = worker.process.submit(call).result()
    except BrokenProcessPool:
        worker.process = None
        return if_crashed
    return result


def model_verdict(source: Path, take: str) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as folder, provider_warnings() as logged:
        path = comparable(with_weights(source, Path(folder)), Path(folder))
        try:
            session = provided(path, CORES, watched=True, take=take)
            feeds = feeds_for(path, session)
            share = worst_share(path, session, feeds)
        except Exception as error:  # ONNX Runtime's errors have no other common base
            return False, str(error).strip()
    text = f"error {share:.3f} of the limit in {len(feeds)} calls, with {nodes_taken(session)} nodes taken"
    return share <= 1, "\n  ".join([text, *dict.fromkeys(logged)])


def check_model(path: Path, take: str) -> bool:
    is_right, text = isolated(partial(model_verdict, path, take), (False, "it crashed"))
    print(f"{'' if is_right else 'WRONG: '}{path.stem}, take={take}: {text}", flush=True)
    return is_right


def case_verdicts(case: Case) -> dict[str, Verdict]:
    """By `take`. Empty if there is nothing to compare with."""
    if (plain := isolated(partial(plain_outputs, case), None)) is None:
        return {}
    return {take: isolated(partial(judge, case, plain, take), Verdict("it crashed")) for take in TAKES}


def check_cases(cases: list[Case], pool: ThreadPoolExecutor) -> bool:
    found = zip(cases, pool.map(case_verdicts, cases), strict=True)
    judged = {case.name: verdicts for case, verdicts in found if verdicts}
    print(
        f"Node cases: {len(judged)} of {len(cases)}. ONNX Runtime cannot run the others, or they are random"
    )
    for take in TAKES:
        own = {name: verdicts[take] for name, verdicts in judged.items()}
        for name, verdict in own.items():
            if verdict.fault or verdict.warning:
                print(
                    f"{'WRONG' if verdict.fault else 'fell back'}: {name}: {verdict.fault or verdict.warning}"
                )
        print(
            f"take={take}: {sum(each.is_taken for each in own.values())} have a part taken, "
            f"{sum(bool(each.warning) for each in own.values())} fell back with a warning, and "
            f"{sum(bool(each.fault) for each in own.values())} are wrong"
        )
    if not any(verdicts["all"].is_taken for verdicts in judged.values()):
        print("WRONG: the provider took no part of any case, so nothing was checked")
        return False
    return not any(verdict.fault for verdicts in judged.values() for verdict in verdicts.values())


def main() -> int:
    parser = argparse.ArgumentParser("scripts/check-provider", description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=Path, help="files, or folders of them (default: only the cases)"
    )
    parser.add_argument("--no-cases", action="store_true", help="check only the models")
    parser.add_argument("--cases", default="", metavar="TEXT", help="only the cases with this in their names")
    parser.add_argument("--take", nargs="+", choices=TAKES, help="for the models (default: both)")
    parser.add_argument("--quick", action="store_true", help="a few small models, and a sample of the cases")
    arguments = parser.parse_args()
    if missing := [str(place) for place in arguments.models if not place.exists()]:
        parser.error(f"there is no {', '.join(missing)}")
    paths = [path for path in files_in(arguments.models) if path.stem in QUICK_MODELS or not arguments.quick]
    if not paths and (arguments.models or arguments.no_cases):
        parser.error("there is no model to check")
    takes = arguments.take or (["all"] if arguments.quick else TAKES)
    os.environ["AUTOTUNE_CACHE"] = "off"
    with ThreadPoolExecutor(CORES) as pool:
        models = [pool.submit(check_model, path, take) for path in paths for take in takes]
        cases = [] if arguments.no_cases else [case for case in all_cases() if arguments.cases in case.name]
        are_right = arguments.no_cases or check_cases(cases[:: QUICK_STRIDE if arguments.quick else 1], pool)
        return 0 if all(each.result() for each in models) and are_right else 1


if __name__ == "__main__":
    raise SystemExit(main())
