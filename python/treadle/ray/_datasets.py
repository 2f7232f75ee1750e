"""The driver's side: checks the arguments, and adds a pool of actors to a set's plan."""

import math
import os
import warnings
from collections.abc import Mapping
from typing import Annotated, Any, Unpack

from ray.data import ActorPoolStrategy, Dataset

from treadle import _checks, _native
from treadle._batches import reusable
from treadle._checks import Location
from treadle._errors import ArgumentError
from treadle._options import AllTranslationOptions, ModelOptions, SpeechOptions, checked
from treadle.ray._workers import Embed, Job, Transcribe, Translate, Worker

_DEFAULTS = {"actors": (1, None), "cpus_per_actor": 1, "gpus_per_actor": 0, "retries": 3}

# The options that add to a translation's result, with the values at which they add nothing.
_WITHOUT_A_COLUMN = {
    "num_hypotheses": 1,
    "return_log_probs": False,
    "return_logits": False,
    "return_attention": False,
}


def _at_least(least: int) -> _checks.Check[int]:
    def check(name: str, value: object) -> int:
        if (count := _checks.integer(name, value)) < least:
            raise ArgumentError(f"{name} must be {least} or more, not {count}")
        return count

    return check


def _share(name: str, value: object) -> float:
    share = _checks.number(name, value)
    if not (0 <= share < 1 or (share >= 1 and share.is_integer())):
        raise ArgumentError(f"{name} must be a whole number, or from 0 to 1, not {value}")
    return share


def _pool_size(name: str, value: object) -> tuple[int, int]:
    bounds = value if isinstance(value, tuple) else (value, value)
    if len(bounds) != 2:
        raise ArgumentError(f"{name} must be a count or a pair (fewest, most), not {value}")
    fewest = _at_least(1)(name, bounds[0])
    return fewest, _at_least(fewest)(f"the most {name}", bounds[1])


class JobOptions(ModelOptions, total=False):
    """The keywords of every function here, besides those with which a task class loads a model.

    actors: A count, or a pair (fewest, most). By default the pool grows with the work.
    cpus_per_actor: What each actor reserves (1). It is also the default of `threads`.
    gpus_per_actor: What each reserves (0). Above 0, `device` defaults to the actor's GPU.
    batch_size: The rows that an actor takes at a time: 64 texts, or 1 recording.
    retries: How often (3) to try again after a worker's death, or a failed read or download.
    """

    actors: Annotated[int | tuple[int, int] | None, _pool_size]
    cpus_per_actor: Annotated[float | None, _share]
    gpus_per_actor: Annotated[float | None, _share]
    batch_size: Annotated[int | None, _at_least(1)]
    retries: Annotated[int | None, _at_least(0)]


class _Translating(JobOptions, AllTranslationOptions): ...


class _Transcribing(JobOptions, SpeechOptions): ...


def translate(
    dataset: Dataset,
    model: Location,
    *,
    column: str = "text",
    output: str = "translation",
    **options: Unpack[_Translating],
) -> Dataset:
    """Adds the columns `output`, and `output` + "_score", "_finish_reason" and "_error".

    options: See `JobOptions` and `Translator.translate`. A `target_prefix` is one string for all.
    """
    given: Mapping[str, object] = options
    if not isinstance(prefix := given.get("target_prefix"), str | None):
        raise _checks.wrong_type("target_prefix", "one string for all rows", prefix)
    for name, default in _WITHOUT_A_COLUMN.items():
        if given.get(name) not in (None, default):
            raise ArgumentError(
                f"no column holds what {name} asks for; call a Translator in map_batches instead"
            )
    return _mapped(dataset, Translate, model, column, output, _Translating, options)


def transcribe(
    dataset: Dataset,
    model: Location = _native.default_speech_model,
    *,
    column: str = "bytes",
    output: str = "transcript",
    **options: Unpack[_Transcribing],
) -> Dataset:
    """Adds `output`, and `output` + "_language", "_duration", "_segments", "_finish_reason" and
    "_error".

    column: The bytes of files, as `read_binary_files` gives, or paths that every actor can open.
    options: See `JobOptions` and `Transcriber.transcribe`.
    """
    return _mapped(dataset, Transcribe, model, column, output, _Transcribing, options)


def embed(
    dataset: Dataset,
    model: Location,
    *,
    column: str = "text",
    output: str = "embedding",
    **options: Unpack[JobOptions],
) -> Dataset:
    """Adds the columns `output`, a list of float32 for each row, and `output` + "_error"."""
    return _mapped(dataset, Embed, model, column, output, JobOptions, options)


def _mapped(
    dataset: Dataset,
    worker: type[Worker[Any]],
    model: Location,
    column: str,
    output: str,
    keywords: type,
    options: Mapping[str, object],
) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise _checks.wrong_type("dataset", "a ray.data.Dataset", dataset)
    given = {name: value for name, value in reusable(options).items() if value is not None}
    values: dict[str, Any] = _DEFAULTS | checked(keywords, given)
    loading = {name: given[name] for name in ModelOptions.__annotations__ if name in given}
    job = Job(
        model=os.fsdecode(_checks.path("model", model)),
        loading={"threads": max(1, math.floor(values["cpus_per_actor"]))} | loading,
        options={name: given[name] for name in given if name not in JobOptions.__annotations__},
        column=_checks.text("column", column),
        output=_checks.text("output", output),
        has_gpu=values["gpus_per_actor"] > 0,
        retries=values["retries"],
    )
    return _on_actors(dataset, worker, job, values)


def _on_actors(
    dataset: Dataset, worker: type[Worker[Any]], job: Job, values: Mapping[str, Any]
) -> Dataset:
    fewest, most = values["actors"]
    with warnings.catch_warnings():
        # Ray has no other way to limit retries, and its default is to retry for ever.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        return dataset.map_batches(
            worker,
            fn_constructor_args=(job,),
            batch_format="pyarrow",
            batch_size=values.get("batch_size", worker.batch_size),
            udf_modifying_row_count=False,
            compute=ActorPoolStrategy(min_size=fewest, max_size=most),
            num_cpus=values["cpus_per_actor"],
            num_gpus=values["gpus_per_actor"],
            # The limit is on each piece of work: an actor in a long job may outlive many machines.
            max_restarts=-1,
            max_task_retries=job.retries,
        )
