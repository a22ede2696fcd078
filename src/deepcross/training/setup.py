"""Setting up a job: claiming the machine, joining the process group, and finding the logs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from deepcross.data.joined import Joins
from deepcross.data.source import Data
from deepcross.data.tables import SideTable, load_tables
from deepcross.features.forms import Times
from deepcross.outputs import reserved
from deepcross.prepare.log import Log
from deepcross.prepare.process_group import ProcessGroup
from deepcross.prepare.provenance import new_files
from deepcross.runtime.progress import Progress
from deepcross.settings import flat
from deepcross.settings.config import Config
from deepcross.trained import files
from deepcross.training.runtime.machine import Machine
from deepcross.training.runtime.scratch import scratch_folder

if TYPE_CHECKING:
    from deepcross.trained.scorer import TorchScorer


@dataclass(frozen=True)
class Job:
    """The logs and the settings, and the machine that works on them."""

    log: Log
    valid: Log | None
    config: Config
    parent: "TorchScorer | None"
    """The model that is being updated."""
    machine: Machine
    process_group: ProcessGroup
    scratch: Path
    progress: Progress
    held: ExitStack
    """The resources that are released when the job ends."""


@contextmanager
def opened(
    data: Data,
    valid: Data | None,
    config: Config,
    progress: bool,
    parent: "TorchScorer | None" = None,
    tables: Sequence[SideTable] = (),
) -> Iterator[Job]:
    """`tables` are joined tables that the caller has loaded already."""
    config = replace(config, recipe=parent.manifest.recipe) if parent else config
    with ExitStack() as stack:
        machine = Machine(config.training, stack)
        process_group = machine.process_group()
        bar = stack.enter_context(Progress(progress and process_group.leads).running())
        with process_group.together():
            scratch = stack.enter_context(scratch_folder(config.training.scratch))
            joins = Joins(
                tables or load_tables(config.data), parent.manifest.joins if parent else ()
            )
            if parent and not joins.tables:
                joins = replace(parent.joins, trained=joins.trained)
            given = config.data, config.features, process_group, bar, joins
            inherited = parent.events if parent else None
            new = new_files(data, parent.manifest.digests) if parent else data
            if new is not data and isinstance(new, list):
                data = new
                bar.say(f"Reading only the {len(new):,} files that the model has not learned from.")
            log = Log(data, *given, saved=bool(parent), scratch=scratch, inherited=inherited)
            valid_log = (
                None
                if valid is None
                else Log(valid, *given, validates=True, scratch=scratch, events=log.events)
            )
            if parent:
                forms = {n: c.form for n, c in parent.pipeline.columns.by_name.items()}
                log.known_era = {n: f.era for n, f in forms.items() if isinstance(f, Times)}.get
            if valid_log:
                valid_log.known_era = lambda name: log.time_form(name).era
            sizes = {
                f"{kind} file {number}": f"{file.path.name} ({file.size:,} bytes)"
                for kind, each in (("training", log), ("validation", valid_log))
                for number, file in enumerate(each.source.own.files if each else (), 1)
            }
        origin = {"the parent model": parent and parent.manifest.model_id}
        process_group.check_agreed(dict(flat(config.saved())) | sizes | origin)
        yield Job(log, valid_log, config, parent, machine, process_group, scratch, bar, stack)


def check_target(job: Job, out: Path | None) -> None:
    """Refuse, before any long work, a folder that the model could not be saved in.

    From here to this job's end, any other job that would write the folder is refused.
    """
    with job.process_group.together():
        if out and job.process_group.leads:
            inputs = [path for log in (job.log, job.valid) if log for path in log.source.inputs]
            files.check_target(
                out, [*inputs, *job.log.events.paths], job.parent.manifest if job.parent else None
            )
            job.held.enter_context(reserved(out))
