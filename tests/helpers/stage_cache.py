"""Inspection of the stage cache."""


def list_entries(directory):
    return [path for path in directory.iterdir() if path.suffix != ".lock"]
