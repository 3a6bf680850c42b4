"""Planning runs, and training those that their work directories do not hold yet."""

import gc
import hashlib
import json
import os
import re
import signal
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmpretrain_ipe.apis.configs import CONFIGS, find_config, load_config
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.experiments.reproduce.records import Record, read_records, write_records
from mmpretrain_ipe.experiments.reproduce.tables import TABLES

_RECORD_FILE = "run.json"
# Entries of a config that have no bearing on its results.
_INCIDENTAL = re.compile(
    r"(log_level|log_processor|visualizer|work_dir|default_hooks\.(checkpoint|logger)"
    r"|\w+_dataloader\.(num_workers|pin_memory))(\.|$)"
)


@dataclass(frozen=True)
class Run:
    """One config with one seed. ``name`` is the config's name in the results."""

    name: str
    seed: int
    config: Config

    @property
    def record_file(self) -> Path:
        """Exists once the run has finished."""
        return Path(self.config.work_dir, _RECORD_FILE)


def plan(
    names: Sequence[str],
    seeds: Sequence[int],
    data: str | None,
    work_dir: Path,
    options: Mapping[str, Any],
) -> list[Run]:
    """List the runs of tables and configs, seed by seed, so that a table fills evenly.

    A run's folder is named after its settings: a changed config never picks up an old run.
    """
    wanted = [c for name in names for c in (TABLES[name].configs if name in TABLES else [name])]
    changes = [f"{k}={v}" for k, v in sorted(options.items()) if not _INCIDENTAL.match(k)]
    configs = {_name(config): load_config(config, data, options=options) for config in wanted}
    runs = []
    for seed in dict.fromkeys(seeds):
        for name, config in configs.items():
            folder = work_dir / f"{Path(name).stem}_{_digest(config)}" / f"seed{seed}"
            seeded = load_config(config, work_dir=folder, options={"randomness.seed": seed})
            runs.append(Run(" ".join([name, *changes]), seed, seeded))
    return runs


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


def _digest(config: Config) -> str:
    def settings(entry: Any, path: str) -> Any:
        if not isinstance(entry, Mapping):
            return entry
        kept = (key for key in entry if not _INCIDENTAL.match(f"{path}{key}"))
        return {str(key): settings(entry[key], f"{path}{key}.") for key in kept}

    text = json.dumps(settings(config.to_dict(), ""), sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _stored(run: Run) -> Record:
    return read_records(run.record_file)[0]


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

    resumed = latest_checkpoint(run.record_file.parent) is not None
    # MMEngine keeps one logger for each name, and would write to an earlier run's folder.
    name = "_".join(run.record_file.parent.parts[-2:])
    start = time.perf_counter()
    result = train(run.config, resume=resumed, cfg_options={"experiment_name": name})
    seconds = time.perf_counter() - start
    counts = read_checkpoint(result.checkpoint)["class_counts"]
    return Record(
        config=run.name,
        seed=run.seed,
        data=f"{sum(counts)} images of {len(counts)} classes",
        hardware=device_name(),
        torch=str(torch.__version__),
        seconds=round(seconds, 1),
        resumed=resumed,
        jobs=jobs,
        metrics={key: round(value, 3) for key, value in result.metrics.items()},
    )
