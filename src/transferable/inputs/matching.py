"""Matching of column and class names between domains."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from transferable.domains import UNKNOWN, UNLABELLED, Domain
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.missing_values import PLACEHOLDER_LABELS
from transferable.utils.formatting import format_list
from transferable.utils.iterables import group_by


def normalise_name(name: str) -> str:
    """Strip whitespace and NUL characters, and convert to NFC, since macOS stores names as NFD."""
    return unicodedata.normalize("NFC", name.replace("\0", "").strip())


@lru_cache(2**14)  # Each prediction matches the same column names and categories again.
def make_match_key(name: str) -> str:
    """Return a key that ignores letter case, word separators and the notation of an integer."""
    name = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")
    name = name.removeprefix("# ")  # np.savetxt writes this prefix before the header.
    if integer := re.fullmatch(r"(?:\+|(-))?0*(\d+)(?:\.0*)?", name):
        return "".join(integer.groups(""))
    name = re.sub(r"(?<=\w)[\s_-]+(?=\w)", "\0", name)
    return re.sub(r"(?<!\d)\0|\0(?!\d)", "", name).replace("\0", "-")  # `1-2` is not `12`.


def split_words(name: str) -> list[str]:
    """Split `name` into lower-case words: `imageID` and `image_id` both give `image`, `id`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def match_names(names: Sequence[str], candidates: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to an element of `candidates`, omitting names with no match.

    An exact match takes priority. The remaining names are matched by `make_match_key`, provided
    that the key is unique among both the remaining names and the remaining candidates.
    """
    exact = set(names) & set(candidates)
    matches = {name: name for name in names if name in exact}
    if len(exact) < min(len(names), len(candidates)):
        others = group_by((name for name in candidates if name not in exact), make_match_key)
        for key, group in group_by((x for x in names if x not in exact), make_match_key).items():
            if len(group) == len(others.get(key, [])) == 1:
                matches[group[0]] = others[key][0]
    return matches


def check_columns(names: list[str], required: list[str], diagnostics: Diagnostics) -> None:
    """Report the elements of `required` that `names` lacks, or else the extra `names`."""
    matches = match_names(required, names)
    matched_names = set(matches.values())
    extra = [name for name in names if name not in matched_names]
    if missing := [name for name in required if name not in matches]:
        detail = f", and has {format_list(extra, 100)}, which the source lacks" if extra else ""
        diagnostics.add_error(
            f"lacks the source's column {format_list(missing, 100)}{detail}. Columns are matched by"
            " the names in the header row: add or rename them."
        )
    elif extra:
        diagnostics.add_note(f"not features of the source, and so not used: {format_list(extra)}.")


def match_source_labels(source: Domain, classes: list[str]) -> Domain:
    """Replace each label of an additional `source` by its match in `classes`, if it has one."""
    matches = match_names(sorted(set(source.labels)), classes)
    return replace(source, labels=[matches.get(label, label) for label in source.labels])


def match_target_labels(target: Domain, classes: list[str], diagnostics: Diagnostics) -> Domain:
    """Replace each label of `target` by its match in `classes`, and placeholders by UNLABELLED."""
    names = sorted(set(target.labels) - {UNLABELLED})
    matches = {name: match for name in names for match in match_names([name], classes).values()}
    unmatched = [name for name in names if name not in matches]
    placeholders = [name for name in unmatched if make_match_key(name) in PLACEHOLDER_LABELS]
    add_note = diagnostics.add_note
    if len(set(target.labels)) == 1 and re.fullmatch(r"-?\d+", make_match_key(target.labels[0])):
        add_note(f"every row has the label {names[0]!r}, which is taken as a placeholder.")
        matches = {}
    elif names and not matches:
        add_note(f"taken as unlabelled, since none of {format_list(names, 5)} is a source class.")
    else:
        if renamed := [name for name, match in matches.items() if name != match]:
            add_note(f"{format_list(renamed)} taken as {format_list(map(matches.get, renamed))}.")
        if placeholders:
            add_note(f"rows labelled {format_list(placeholders)} are taken as unlabelled.")
        if unknown := sorted(set(unmatched) - set(placeholders)):
            add_note(
                f"the source has no class {format_list(unknown)}: its rows count as errors, unless"
                f" --open-set labels them {UNKNOWN}."
            )
            matches |= {name: name for name in unknown}
    return replace(target, labels=[matches.get(label, UNLABELLED) for label in target.labels])
