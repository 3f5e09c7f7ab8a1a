"""A transfer task: the names of its source, target and evaluation domains."""

from dataclasses import dataclass, replace

from transferable.errors import check_choice

SOURCE_SEPARATOR = "+"  # Between several sources, in a task's name and in its `source`.
# Appended to a domain's name: for its rows of the target's classes, if a benchmark selects classes,
# and for the embeddings of its class names.
TARGET_SUFFIX, NAMES_SUFFIX = ".target", ".names"


@dataclass(frozen=True)
class Task:
    name: str
    source: str
    target: str
    scored: str  # The evaluation domain: `target`, unless the protocol holds out a test split.

    @property
    def sources(self) -> list[str]:
        return self.source.split(SOURCE_SEPARATOR)


def join_tasks(name: str, tasks: list[Task]) -> Task:
    """Return the task `name`, such as A+D-W, from the `tasks` A-W and D-W."""
    by_name = {task.name: task for task in tasks}
    sources, _, target = name.rpartition("-")
    names = [f"{source}-{target}" for source in dict.fromkeys(sources.split(SOURCE_SEPARATOR))]
    for part in names if SOURCE_SEPARATOR in name else [name]:
        check_choice(part, list(by_name), "task")
    source = SOURCE_SEPARATOR.join(by_name[part].source for part in names)
    return replace(by_name[names[0]], name=name, source=source)
