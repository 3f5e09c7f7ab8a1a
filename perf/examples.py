"""The README's two examples, with what they print in a fresh clone."""

import tempfile
from pathlib import Path

from common import PERF_RESULTS_DIRECTORY
from helpers.dvc_project import DvcProject

EXPERIMENT = "dvc exp run evaluate@digits -S methods.tat.inner_steps=10"
DIGITS = "data/raw/digits/printed data/raw/digits/handwritten"
EXAMPLES = {
    "experiment": [EXPERIMENT, "dvc metrics diff"],
    "adapt": [f"transferable adapt {DIGITS} --backbone pixels --out adapted"],
}


def record_transcript(project: DvcProject, commands: list[str]) -> str:
    """Run `commands`, and format them with the last one's output. The others only list stages."""
    *_, last_process = (
        project.run(*command.split(), TRANSFERABLE_WORKERS="") for command in commands
    )
    prompts = (f"$ {command}" for command in commands)
    output_lines = map(str.rstrip, last_process.stdout.strip().splitlines())
    return "\n".join(["```console", *prompts, *output_lines, "```", ""])


with tempfile.TemporaryDirectory() as directory:
    project = DvcProject.clone(Path(directory, "clone"))
    project.repro("evaluate@digits", TRANSFERABLE_WORKERS="")
    for name, commands in EXAMPLES.items():
        transcript = record_transcript(project, commands)
        print(transcript)
        (PERF_RESULTS_DIRECTORY / f"example_{name}.md").write_text(transcript, encoding="utf-8")
