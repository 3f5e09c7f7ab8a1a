"""Compare `dvc.lock` with the working tree, without needing any stage's outputs.

DVC cannot do this itself: it would have to run the plan stage to see an edit, and it cannot tell an
output that is only absent from one that is out of date.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc.utils.serialize import load_yaml

LOCK_FILE = Path("dvc.lock")
PLAN_STAGE = "plan"
CODE_KEY_SUFFIX = ".code.json"

type LockEntry = dict[str, Any]  # A path's md5, its size and, for a directory, its nfiles.


@dataclass
class StageState:
    """The differences between one stage and its record in the lock file.

    Attributes
    ----------
    code_changes : list of str
        Differences that a refactor causes, and that `make relock` can record.
    other_changes : list of str
        Differences in the command, settings or data, which require a rerun.
    updates : dict
        The lock entries that would record `code_changes`, by path.
    upstream : list of str
        The stages whose outputs this stage reads.
    """

    code_changes: list[str] = field(default_factory=list)
    other_changes: list[str] = field(default_factory=list)
    updates: dict[str, LockEntry] = field(default_factory=dict)
    upstream: list[str] = field(default_factory=list)


def compare_with_lock(plan_root: Path) -> dict[str, StageState]:
    """Return the state of every stage but the plan, each after the stages that it reads from.

    `plan_root` is the directory in which the plan stage has just run on the working tree's code.
    """
    records = load_yaml(LOCK_FILE).get("stages", {}) if LOCK_FILE.exists() else {}
    plan_files = [*plan_root.glob("data/plan/**/*.json"), *plan_root.glob("metrics/plan/*.json")]
    plan_entries = {file.relative_to(plan_root).as_posix(): _hash_file(file) for file in plan_files}
    with Repo() as repo:
        stages = {s.addressing: s for s in repo.index.stages if s.addressing != PLAN_STAGE}
        outputs_under = defaultdict(list)  # By each output's path, and by each of its parents.
        for name, stage in stages.items():
            for output in stage.outs:
                for path in Path(output.def_path), *Path(output.def_path).parents:
                    outputs_under[path.as_posix()].append((name, output))
        read_outputs = {
            output.def_path
            for stage in stages.values()
            for dependency in stage.deps
            for _, output in outputs_under[dependency.def_path]
        }
        states = {}
        for name, stage in stages.items():
            state = states[name] = StageState()
            state.upstream = [n for d in stage.deps for n, _ in outputs_under[d.def_path]]
            if name not in records:
                state.other_changes.append("never run")
                continue
            if records[name]["cmd"] != stage.cmd:
                state.other_changes.append("command changed")
            for dependency in stage.deps:
                outputs = [output for _, output in outputs_under[dependency.def_path]]
                _compare_dependency(state, dependency, outputs, plan_entries)
            for output in stage.outs:
                _compare_output(state, output, output.def_path in read_outputs)
    order = TopologicalSorter({name: state.upstream for name, state in states.items()})
    return {name: states[name] for name in order.static_order()}


def find_reruns(states: dict[str, StageState], include_code: bool) -> dict[str, str]:
    """Map each stage that must rerun to the reason. Code changes count if `include_code`."""
    reasons: dict[str, str] = {}
    for name, state in states.items():
        changes = state.other_changes + (state.code_changes if include_code else [])
        changes = changes or [f"after {other}" for other in state.upstream if other in reasons][:1]
        if changes:
            reasons[name] = ", ".join(changes)
    return reasons


def _compare_dependency(
    state: StageState, dependency: Any, outputs: list[Any], plan_entries: dict[str, LockEntry]
) -> None:
    """Record in `state` whether `dependency`, which contains other stages' `outputs`, changed."""
    path, locked_md5 = dependency.def_path, dependency.hash_info.value
    if path in plan_entries:
        if plan_entries[path]["md5"] == locked_md5:
            return
        if path.endswith(CODE_KEY_SUFFIX) and locked_md5:
            state.code_changes.append("code changed")
            state.updates[path] = plan_entries[path]
        else:
            state.other_changes.append("settings changed")
        return
    if [output.def_path for output in outputs] == [path]:
        is_current = outputs[0].hash_info.value == locked_md5
    elif any(output.use_cache for output in outputs) and not all(o.exists for o in outputs):
        # The hash of a directory needs all of its files, so only the total size can be compared.
        is_current = sum(output.meta.size or 0 for output in outputs) == dependency.meta.size
    else:
        is_current = dependency.exists and _hash_path(dependency)["md5"] == locked_md5
        planned_files = ((Path(p), e) for p, e in plan_entries.items() if p.startswith(f"{path}/"))
        is_current = is_current and all(
            file.is_file() and _hash_file(file) == entry for file, entry in planned_files
        )
    if not is_current:
        state.other_changes.append(f"{path} changed")


def _compare_output(state: StageState, output: Any, is_read: bool) -> None:
    """Record in `state` whether `output` is new, or is tracked by git and differs from the lock.

    An output that no stage reads is a rendered report, which `make tables` may have rewritten.
    """
    if not output.hash_info:
        state.other_changes.append(f"{output.def_path} is a new output")
    elif output.use_cache:
        return
    elif not output.exists:
        state.other_changes.append(f"{output.def_path} is missing")
    elif (entry := _hash_path(output))["md5"] != output.hash_info.value:
        changes = state.other_changes if is_read else state.code_changes
        changes.append(f"{output.def_path} changed")
        state.updates[output.def_path] = entry


def _hash_path(item: Any) -> LockEntry:
    """Return the lock entry of a DVC dependency or output, from its files on disk."""
    meta, hash_info = item.get_meta(), item.get_hash()
    file_count = {"nfiles": meta.nfiles} if hash_info.isdir else {}
    return {"md5": hash_info.value, "size": meta.size} | file_count


def _hash_file(path: Path) -> LockEntry:
    content = path.read_bytes()
    return {"md5": hashlib.md5(content, usedforsecurity=False).hexdigest(), "size": len(content)}
