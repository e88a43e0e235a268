"""Builds a model for a library once, and remembers how long that took."""

import concurrent.futures
import dataclasses
import importlib.metadata
import json
import multiprocessing
import shutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import racing
from model_contenders import LIBRARIES, Job, Stopwatch
from models import catalog

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Built:
    library: str
    job: Job
    took: Stopwatch
    error: str


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def exported(name: str, folder: Path, again: bool) -> catalog.Files:
    files = catalog.Files(folder, name)
    if again or not files.is_current():
        in_new_process(catalog.exported, name, folder, again)
    return files


def _remembered(path: Path, key: object, again: bool, make: Callable[[], Any]) -> Any:
    if not again and path.exists():
        record = json.loads(path.read_text())
        if record["key"] == key:
            return record["value"]
    path.unlink(missing_ok=True)
    value = make()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"key": key, "value": value}))
    return value


def _count_flops(files: catalog.Files) -> int:
    import peer_models

    return peer_models.count_flops(peer_models.load(files, "plain"))


def flops(files: catalog.Files, cache: Path) -> int:
    path, key = cache / files.name / "flops.json", catalog.REQUESTS[files.name]
    return int(
        _remembered(path, key, False, lambda: in_new_process(_count_flops, files))
    )


def _time_build(library: str, job: Job) -> dict[str, Any]:
    watch, build = Stopwatch(), LIBRARIES[library].build
    assert build
    try:
        build(job, watch)
    except Exception as error:
        log = job.folder / "error.txt"
        log.write_text("".join(traceback.format_exception(error)))
        return {"error": f"it does not build; see {log}"}
    return dataclasses.asdict(watch)


def _build_afresh(library: str, job: Job) -> dict[str, Any]:
    print(f"building {job.files.name} for {job.folder.name}", file=sys.stderr)
    shutil.rmtree(job.folder, ignore_errors=True)
    job.folder.mkdir(parents=True)
    try:
        return in_new_process(_time_build, library, job)
    except concurrent.futures.BrokenExecutor:
        return {"error": "its process died while building"}


def build(
    library: str, files: catalog.Files, form: str, cache: Path, again: bool
) -> Built:
    job = Job(files, form, cache / files.name / f"{library}-{form}")
    package, record = LIBRARIES[library].package, {}
    if LIBRARIES[library].build:
        key = [
            catalog.REQUESTS[files.name],
            package and importlib.metadata.version(package),
            racing.describe_processor(),
        ]
        path = job.folder / "built.json"
        again = again or library == "tc"
        record = _remembered(path, key, again, lambda: _build_afresh(library, job))
    error = record.pop("error", "")
    return Built(library, job, Stopwatch(**record), error)
