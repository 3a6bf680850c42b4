"""Planning runs, and training those that their work directories do not hold yet."""

import gc
import os
import signal
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from mmpretrain_ipe.apis.configs import CONFIGS, find_config, load_config
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.experiments.reproduce.fingerprint import (
    INCIDENTAL,
    custom_modules,
    data_fingerprint,
    fingerprint,
)
from mmpretrain_ipe.experiments.reproduce.records import Record, read_records, write_records
from mmpretrain_ipe.experiments.reproduce.tables import TABLES

_RECORD_FILE = "run.json"
# Thousands of figures, which stay in the run's own metrics.json.
_BY_CLASS = ("class/", "cv/class/")
#: As an option's value: the run's seed.
SEED = "SEED"


@dataclass(frozen=True)
class Run:
    """One config with one seed.

    Attributes:
        name: The config's name in the results.
        fingerprint: Of its settings, custom code and data.
    """

    name: str
    seed: int
    config: Config
    fingerprint: str

    @property
    def record_file(self) -> Path:
        """Exists once the run has finished."""
        return Path(self.config.work_dir, _RECORD_FILE)


def name_suffix(options: Mapping[str, Any]) -> str:
    """What these options add to the name of each run."""
    return "".join(f" {k}={v}" for k, v in sorted(options.items()) if not INCIDENTAL.match(k))


def plan(
    names: Sequence[str],
    seeds: Sequence[int],
    data: str | None,
    work_dir: Path,
    options: Mapping[str, Any],
    methods: Sequence[str] = (),
    imports: Sequence[str] = (),
) -> list[Run]:
    """List the runs of tables and configs, seed by seed, so that a table fills evenly.

    A run's folder is named after its fingerprint, so that a change never picks up an old run.

    Args:
        methods: Baselines that are each laid over each config, as further runs.
        imports: Modules to add to each config's ``custom_imports``.
    """
    wanted = [c for name in names for c in (TABLES[name].configs if name in TABLES else [name])]
    by_seed = ["randomness.seed", *(key for key, value in options.items() if value == SEED)]
    of_data, runs = cache(data_fingerprint), []
    for source, method in product(dict.fromkeys(wanted), dict.fromkeys([None, *methods])):
        name = _name(source) + (f" --method {method}" if method else "") + name_suffix(options)
        config = load_config(source, data, options=options, method=method)
        config.merge_from_dict({"custom_imports.imports": [*custom_modules(config), *imports]})
        found = fingerprint(config, of_data(config.get("data_source", {}).get("root")))
        stems = [Path(part).stem for part in (source, method) if part]
        for seed in dict.fromkeys(seeds):
            folder = work_dir / "_".join([*stems, found]) / f"seed{seed}"
            seeded = load_config(config, work_dir=folder, options=dict.fromkeys(by_seed, seed))
            runs.append(Run(name, seed, seeded, found))
    return sorted(runs, key=lambda run: seeds.index(run.seed))


def finish(runs: Sequence[Run], jobs: int) -> Iterator[tuple[Run, Record | str]]:
    """Yield each run with its record, or with the cause of its failure, as soon as it has one."""
    yield from ((run, _stored(run)) for run in runs if run.record_file.exists())
    waiting = [run for run in runs if not run.record_file.exists()]
    jobs = min(jobs, len(waiting))
    if jobs <= 1:
        yield from ((run, _attempt(run, 1)) for run in waiting)
        return
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), _start_job, (jobs,))
    try:
        futures = {pool.submit(_attempt, run, jobs): run for run in waiting}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    except BrokenProcessPool as error:
        raise UserError(
            "a job was killed, perhaps for lack of memory. Run again with fewer --jobs."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _name(config: str) -> str:
    try:
        path = find_config(config).resolve()
    except UserError as error:
        raise UserError(f"{error} The tables are {', '.join(TABLES)}.") from error
    shipped = path.is_relative_to(CONFIGS.resolve())
    return path.relative_to(CONFIGS.resolve()).with_suffix("").as_posix() if shipped else config


def _stored(run: Run) -> Record:
    return replace(read_records(run.record_file)[0], config=run.name)


def _start_job(jobs: int) -> None:
    # After a KeyboardInterrupt, a pool's process would go on to its next run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if "OMP_NUM_THREADS" not in os.environ:
        import torch

        torch.set_num_threads(max(1, torch.get_num_threads() // jobs))


def _attempt(run: Run, jobs: int) -> Record | str:
    """One run's failure must not cost the others their turn."""
    try:
        write_records([_train(run, jobs)], run.record_file)
    except Exception as error:
        if not isinstance(error, UserError):
            traceback.print_exc()
        return first_line(error)
    finally:
        # A runner is full of reference cycles, which hold its data and its graph on the GPU.
        gc.collect()
    return _stored(run)


def _train(run: Run, jobs: int) -> Record:
    import torch

    from mmpretrain_ipe.apis.training import train
    from mmpretrain_ipe.engine.checkpoint import read_checkpoint
    from mmpretrain_ipe.engine.work_dir import latest_checkpoint
    from mmpretrain_ipe.utils.hardware import device_name

    # A job's process gets its config ready-made, and so has not run these.
    import_modules_from_strings(custom_modules(run.config))
    resumed = latest_checkpoint(run.record_file.parent) is not None
    # MMEngine keeps one logger for each name, and would write to an earlier run's folder.
    name = "_".join(run.record_file.parent.parts[-2:])
    start = time.perf_counter()
    result = train(run.config, resume=resumed, cfg_options={"experiment_name": name})
    seconds = time.perf_counter() - start
    counts = read_checkpoint(result.checkpoint)["class_counts"]
    images = "varying" if f"={SEED}" in run.name else sum(counts)
    scores = {k: v for k, v in result.metrics.items() if not k.startswith(_BY_CLASS)}
    return Record(
        config=run.name,
        seed=run.seed,
        data=f"{images} images of {len(counts)} classes",
        hardware=device_name(),
        torch=str(torch.__version__),
        seconds=round(seconds, 1),
        resumed=resumed,
        jobs=jobs,
        metrics={
            k: round(v, 3)
            for k, v in scores.items()
            if isinstance(v, int | float) and "class/" not in k
        },
        fingerprint=run.fingerprint,
    )
