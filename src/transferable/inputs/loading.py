"""Entry points that read a user's data, and validate all of it before training starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from transferable.domains import Domain
from transferable.errors import InputError
from transferable.inputs import validation
from transferable.inputs.class_names import merge_class_names
from transferable.inputs.context import (
    Columns,
    RawTable,
    ReadContext,
    ReadOptions,
    ReadResult,
    create_context,
)
from transferable.inputs.diagnostics import Diagnostics, raise_collected_errors
from transferable.inputs.matching import match_source_labels, match_target_labels
from transferable.inputs.missing_values import infer_missing_values, replace_missing_values
from transferable.inputs.readers.dispatch import read_input, select_reader
from transferable.inputs.readers.in_memory import is_image_list
from transferable.inputs.schema import ColumnRole, InputSchema
from transferable.inputs.tabular.cell_parsing import format_cell, format_cells


@dataclass(frozen=True)
class DomainPair:
    """One or more sources, and a target whose columns and class names are matched to theirs."""

    sources: list[Domain]
    target: Domain
    schema: InputSchema
    notes: list[str]  # Assumptions, skipped data and duplicates.
    target_cells: Columns  # The unparsed columns of scalar features.

    @property
    def source(self) -> Domain:
        return self.sources[0]

    @property
    def source_labels(self) -> list[str]:
        return [label for source in self.sources for label in source.labels]

    def get_target_cells(self, index: int) -> dict[str, str]:
        """Return the scalar features of the target's row `index`, as the input has them."""
        return {name: format_cell(x[index].as_py()) for name, x in self.target_cells.items()}


def read_pair(
    source: Any,
    target: Any,
    label: str | None = None,
    class_names: Sequence[str] = (),
    **options: Any,
) -> DomainPair:
    """Read `source` and `target`, or raise one InputError that lists the errors in all domains.

    Each is a path or in-memory data, and `source` may be a list of them. `options` are the fields
    of `ReadOptions`. With `class_names`, which are further classes, `source` may be None.
    """
    is_list = isinstance(source, list | tuple) and not is_image_list(source)
    inputs = {f"source {n}": x for n, x in enumerate(source, 1)} if is_list else {"source": source}
    inputs = {} if source is None and class_names else inputs
    read_options = ReadOptions(label, **options)
    domains, schema, notes, cells = read_together(
        inputs, {"target": target}, read_options, class_names
    )
    return DomainPair(domains[:-1], domains[-1], schema, notes, cells)


def read_named_domains(
    paths: Mapping[str, Path], target_names: Sequence[str], **options: Any
) -> tuple[dict[str, Domain], InputSchema, list[str]]:
    """Read `paths` as `read_together` does. Every name outside `target_names` is a source."""
    sources = {name: path for name, path in paths.items() if name not in target_names}
    targets = {name: paths[name] for name in target_names}
    domains, schema, notes, _ = read_together(sources, targets, ReadOptions(**options))
    return dict(zip(sources | targets, domains, strict=True)), schema, notes


def read_labelled(data: Any, **options: Any) -> Domain:
    """Read one file, directory or DataFrame that has a label in every row. Keep sentinels."""
    result = _read_or_raise(create_context(data, "table", ReadOptions(**options), is_source=True))
    schema = infer_missing_values([result.domain], replace(result.schema, missing=[""]))
    return replace_missing_values(result.domain, schema)


def read_new(data: Any, schema: InputSchema, encoding: str = "utf-8") -> tuple[Domain, list[str]]:
    """Read `data` for a model that was trained on `schema`. Return the domain and the notes."""
    result = _read_with_schema(data, "new data", schema, encoding)
    return result.domain, result.diagnostics.notes


def read_target(
    data: Any, schema: InputSchema, classes: list[str], encoding: str = "utf-8"
) -> DomainPair:
    """Read `data` as `read_new` does, and match its labels to `classes`. There is no source."""
    result = _read_with_schema(data, "target", schema, encoding)
    target = match_target_labels(result.domain, classes, result.diagnostics)
    return DomainPair([], target, schema, result.diagnostics.notes, result.cells)


def read_string_columns(
    data: Any, name: str, encoding: str = "utf-8"
) -> tuple[dict[str, list[str]], Diagnostics]:
    """Read a table's columns without type inference. Messages call in-memory `data` `name`."""
    context = create_context(data, name, ReadOptions(encoding=encoding))
    diagnostics, columns = Diagnostics(context.path), {}
    with diagnostics.collect_errors():
        if not isinstance(table := select_reader(context)(context), RawTable):
            raise InputError("is not a table with a header row.")
        diagnostics.add_messages(table.diagnostics)
        table.check_unique_names(table.names)
        columns = {name: format_cells(cells) for name, cells in table.get_named_columns().items()}
    raise_collected_errors(diagnostics)
    return columns, diagnostics


def read_together(
    sources: Mapping[str, Any],
    targets: Mapping[str, Any],
    options: ReadOptions,
    class_names: Sequence[str] = (),
) -> tuple[list[Domain], InputSchema, list[str], Columns]:
    """Read `sources` and `targets`, which map names to paths or to in-memory data.

    Return the domains in that order, their schema, the notes, and the last one's unparsed columns.
    """
    items = {**sources, **targets}.items()
    contexts = [create_context(x, name, options, is_source=name in sources) for name, x in items]
    diagnostics = [Diagnostics(context.path) for context in contexts]
    results: list[ReadResult] = []
    expected = None
    for index, (context, messages) in enumerate(zip(contexts, diagnostics, strict=True)):
        with messages.collect_errors():
            validation.check_not_nested(context, contexts)
            result = read_input(replace(context, expected=expected), messages)
            # If no label column was identified, it is among the features, so the schema is wrong.
            if index == 0 and (result.domain.has_labels or result.domain.images):
                expected = result.schema
            results.append(replace(result, domain=validation.resolve_labels(result, context)))
    raise_collected_errors(*diagnostics)

    # New data resembles the target, so the last domain's date orders take priority.
    date_orders = dict(item for result in results for item in result.schema.date_orders.items())
    schema = replace(results[0].schema, date_orders=date_orders, missing=list(options.missing))
    schema = infer_missing_values([result.domain for result in results], schema)
    domains: list[Domain] = []
    classes: list[str] = []
    for context, result in zip(contexts, results, strict=True):
        domain = replace_missing_values(result.domain, schema)
        if context.is_source:
            domains.append(match_source_labels(domain, classes))
            classes = sorted({*classes, *domains[-1].labels})
        else:
            all_classes = merge_class_names(classes, list(class_names))
            domains.append(match_target_labels(domain, all_classes, result.diagnostics))
            validation.report_target(domains[-1], domains[: len(sources)], result.diagnostics)
    notes = [note for messages in diagnostics for note in messages.notes]
    for name, values in schema.sentinels.items():
        subject = f"{', '.join(f'{value:.7g}' for value in values)} in column {name!r}"
        notes.append(f"{subject} is read as missing, as a repeated outlier. --missing '' keeps it.")
    return domains, schema, notes, results[-1].cells


def _read_with_schema(data: Any, name: str, schema: InputSchema, encoding: str) -> ReadResult:
    id = next(iter(schema.get_columns_with_role(ColumnRole.ID)), None)
    options = ReadOptions(id=id, missing=schema.missing, header=schema.header, encoding=encoding)
    result = _read_or_raise(create_context(data, name, options, expected=schema))
    validation.report_ambiguous_ids(result.domain, result.diagnostics)
    return replace(result, domain=replace_missing_values(result.domain, schema))


def _read_or_raise(context: ReadContext) -> ReadResult:
    with (diagnostics := Diagnostics(context.path)).collect_errors():
        result = read_input(context, diagnostics)
    raise_collected_errors(diagnostics)
    return result
