"""Checks of a domain's labels and ids, and checks across domains."""

import re
from collections import Counter
from dataclasses import replace

from transferable.domains import UNLABELLED, Domain
from transferable.errors import InputError
from transferable.inputs.context import ReadContext, ReadResult
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import make_match_key, match_names
from transferable.inputs.schema import InputSchema
from transferable.inputs.tabular.cell_parsing import NUMBER_PATTERN
from transferable.utils.formatting import format_count, format_list
from transferable.utils.iterables import group_by

# Up to this many distinct integer labels are classes, regardless of their distribution.
MAX_ASSUMED_CLASSES = 20


def check_not_nested(context: ReadContext, contexts: list[ReadContext]) -> None:
    """Raise InputError if `context` is a source with one of `contexts` as a subdirectory."""
    for other in contexts if context.is_source and context.content is None else []:
        is_directory = other.content is None and other.path.is_dir()
        if is_directory and context.path.resolve() in other.path.resolve().parents:
            name = f"the {'source' if other.is_source else 'target'} {other.path}"
            raise InputError(f"contains {name}, which would become a class. Move it out.")


def check_schema_compatible(schema: InputSchema, expected: InputSchema) -> None:
    if (schema.kind == "images") != (expected.kind == "images"):
        expected_type = "images" if expected.kind == "images" else "a table of features"
        raise InputError(f"has to hold {expected_type}, as the source does.")
    if (schema.columns is None) != (expected.columns is None):
        raise InputError(
            "cannot be matched to the source by name, since only one of them names its columns."
            " Save both in one format, or add an array 'columns' to the NPZ or MAT file."
        )
    if schema.columns is None and schema.width != expected.width:
        raise InputError(f"has {schema.width} features a row, and the source has {expected.width}.")


def resolve_labels(result: ReadResult, context: ReadContext) -> Domain:
    """Apply `--missing` to the labels. In a source, drop those rows and validate the others."""
    domain, options, name = result.domain, context.options, result.schema.label or "label"
    keys = {label: make_match_key(label) for label in set(domain.labels) - {UNLABELLED}}
    missing = set(map(make_match_key, options.get_missing_values(name)))
    is_categorical = bool(match_names([name], options.category))
    # -1 marks unlabelled rows in scikit-learn. With +1 or other negative labels it is a class.
    negative_keys = {key for key in keys.values() if key.startswith("-")}
    if negative_keys == {"-1"} and set(keys.values()) - {"-1", "1"} and not is_categorical:
        missing |= {"-1"} & {*options.missing}
        if context.is_source and "-1" not in missing:
            raise InputError(
                f"{name!r} has the value -1, which can mean unlabelled or be a class. Pass"
                f" --missing {name}=-1 to skip those rows, or --category {name} to keep the class."
            )
    labels = [UNLABELLED if keys.get(label) in missing else label for label in domain.labels]
    if not context.is_source:
        return replace(domain, labels=labels)
    if labels != domain.labels:
        domain = domain.select_rows([index for index, label in enumerate(labels) if label])
        result.diagnostics.add_note(f"skipped {format_count(labels.count(''), 'unlabelled row')}.")
    _check_source_labels(domain, is_categorical, result.diagnostics)
    return domain


def _check_source_labels(source: Domain, is_categorical: bool, diagnostics: Diagnostics) -> None:
    classes = sorted(set(source.labels) - {UNLABELLED})
    if source.images and UNLABELLED in source.labels:
        ids = [id for id, label in zip(source.ids, source.labels, strict=True) if not label]
        hint = "Move each to a class directory, or label it in the list."
        raise InputError(f"no class for {format_list(ids)}. {hint}")
    if len(classes) == 1 or not source.ids:
        raise InputError(f"has only the class {format_list(classes)}. It needs two or more.")
    if not is_categorical and source.images is None and _is_regression_target(source.labels):
        raise InputError(
            f"has labels such as {format_list(classes[:3])}, which are measurements. transferable"
            " does no regression. Name a column of classes with --label, or bin the values."
        )
    if not is_categorical and (examples := _find_multi_labels(classes)):
        raise InputError(
            f"has multi-label cells such as {format_list(examples[:3])}. Give each row one class,"
            " or name the label column with --category to treat each value as one class."
        )
    check_size_limits(classes=len(classes))
    for group in group_by(classes, make_match_key).values():
        if len(group) > 1:
            diagnostics.add_note(f"{format_list(group)} are separate classes. Check the spelling.")


def _find_multi_labels(classes: list[str]) -> list[str]:
    """Return the `classes` that are lists, if at least half of their items vary in position.

    In a hierarchy such as `billing|refund`, or a name such as `Paris, Texas`, positions are fixed.
    """
    bodies = {name: re.sub(r"^\[(.*)\]$", r"\1", name) for name in classes}
    items = {name: [x.strip(" '\"") for x in re.split("[|;,]", bodies[name])] for name in classes}
    positions = {position for row in items.values() for position in enumerate(row)}
    position_counts = Counter(item for _, item in positions)
    lists = [name for name in classes if len(items[name]) > 1]
    is_varying = [position_counts[item] > 1 for item in {x for name in lists for x in items[name]}]
    return lists if 2 * sum(is_varying) >= len(is_varying) else []


def _is_regression_target(labels: list[str]) -> bool:
    """Return whether `labels` are mostly fractional, or sparse integers with many singletons."""
    counts = Counter(label.replace(",", ".") for label in labels if label != UNLABELLED)
    if not counts or not all(re.match(NUMBER_PATTERN, label) for label in counts):
        return False
    values = [float(label) for label in counts]
    fractional_count = sum(not value.is_integer() for value in values)
    if len(values) <= MAX_ASSUMED_CLASSES:
        return 2 * fractional_count > max(len(labels), 10)
    is_sparse = max(values) - min(values) >= len(values)
    singleton_count = sum(count == 1 for count in counts.values())
    return 2 * fractional_count > len(values) or (is_sparse and 4 * singleton_count > len(values))


def report_target(target: Domain, sources: list[Domain], diagnostics: Diagnostics) -> None:
    """Add notes on ambiguous ids, inconsistent class numbers, and rows that are in `sources`."""
    report_ambiguous_ids(target, diagnostics)
    if not sources:
        return
    # List files that were numbered independently can give one class directory two numbers.
    expected, actual = _get_labels_by_directory(sources[0]), _get_labels_by_directory(target)
    if names := sorted(name for name in expected.keys() & actual if expected[name] != actual[name]):
        diagnostics.add_note(
            f"the directories {format_list(names, 5)} have other labels than in the source, so the"
            " accuracy may be wrong. Use the same class numbers, or class names."
        )
    source_ids = {key: id for x in sources for key, id in zip(x.hash_rows(), x.ids, strict=True)}
    target_rows = zip(target.ids, target.hash_rows(), strict=True)
    if duplicates := [(id, source_ids[key]) for id, key in target_rows if key in source_ids]:
        in_target, in_source = (format_list(ids, 5) for ids in zip(*duplicates, strict=True))
        diagnostics.add_note(
            f"{format_count(len(duplicates), 'duplicate')} of the source's rows, which inflate"
            f" accuracy: {in_target} (in the source {in_source})."
        )


def report_ambiguous_ids(domain: Domain, diagnostics: Diagnostics) -> None:
    if ids := [id for id, count in Counter(domain.ids).items() if count > 1 or not id]:
        diagnostics.add_note(f"repeated or empty ids: {format_list(ids, 5)}. Use the row order.")


def _get_labels_by_directory(domain: Domain) -> dict[str, str]:
    """Map each image directory's name to its label. Return {} if a directory has several."""
    directories = [path.parent.name for path in domain.images or []]
    pairs = {pair for pair in zip(directories, domain.labels, strict=False) if pair[1]}
    return dict(pairs) if len(pairs) == len(dict(pairs)) else {}
