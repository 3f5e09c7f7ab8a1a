"""Inference of the role of each column of a table."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transferable.errors import InputError
from transferable.inputs.context import Columns, ReadContext
from transferable.inputs.images import list_files
from transferable.inputs.images.directories import has_image_suffix
from transferable.inputs.matching import match_names, split_words
from transferable.inputs.schema import FEATURE_ROLES, ColumnRole, InputKind, InputSchema
from transferable.inputs.tabular import cell_parsing
from transferable.inputs.tabular.arrow_types import is_list_type
from transferable.inputs.tabular.cell_parsing import count_matches, format_cells, parse_numbers
from transferable.inputs.tabular.dates import is_date_column, is_serial_date_column
from transferable.inputs.tabular.list_columns import is_tag_column, is_vector_column
from transferable.utils.formatting import format_list

type Roles = dict[str, ColumnRole]

LABEL_NAMES = ["label", "labels", "class", "target", "category", "y", "gnd"]
ID_WORDS = {"id", "ids", "idx", "uid", "uuid", "guid"}
ID_NAMES = ["filename", "filenames", "filepath", "file", "files", "path", "paths", "name", "names"]
INDEX_NAME_PATTERN = re.compile(r"(?i)|#|index|rowid|level_\d+|unnamed: \d+|__index_level_\d+__")
# These also occur in names of measurements, so they indicate an id only for distinct integers.
SERIAL_WORDS = {"row", "key", "no", "nr", "number", "index", "serial", "sample", "record", "case"}
# Postal codes, and `code` after at most one word, which excludes `lines_of_code`.
CODE_NAME_PATTERN = re.compile(r"\b(zip5?|plz|fips|(zip|post|postal) ?code)$|^(\w+ )?code$")
DATE_NAME_PATTERN = re.compile(r"\b(date|datetime|dob|datum|fecha)\b|^(day|when)$|ed (at|on)$")
IMAGE_WORDS = {"image", "img", "photo", "picture", "file", "filename", "path"}
TEXT_NAMES = {"text", "sentence", "review", "comment", "message", "tweet", "body", "document"}
# In a table of images, the other columns are unused.
IMAGE_TABLE_ROLES = dict.fromkeys(FEATURE_ROLES, ColumnRole.IMAGE_METADATA)
IMAGE_TABLE_ROLES[ColumnRole.ID] = ColumnRole.SECONDARY_ID

MIN_ROWS = 10  # Fewer values can be consecutive, or all distinct, by chance.
MAX_CODE_COUNT = 20  # The maximum number of distinct values in a short list of codes.
MAX_TYPO_FRACTION = 0.05  # With more non-numeric cells, an integer column is a category.
MAX_DISTINCT_FRACTION = 0.8  # With more distinct values per row, a category is skipped.
MIN_PHRASE_WORDS = 3  # The mean word count from which mostly distinct values are text.
MIN_SENTENCE_WORDS = 6  # The mean word count from which repeated values are text too.
MIN_EXTRACTED_FEATURES = 64  # This many numeric columns beside an image path are its features.
# Chinese, Japanese and Thai have no spaces between words, so two characters count as one word.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
WORD_PATTERN = rf"[{UNSPACED_SCRIPTS}]{{1,2}}|[^\s{UNSPACED_SCRIPTS}]+"


def find_label_column(
    names: Sequence[str], requested: str | None, is_required: bool, is_label_last: bool = False
) -> str | None:
    """Return the match of `requested` in `names`, or else that of one of `LABEL_NAMES`.

    If there is none, return None unless `is_required`. Then `is_label_last` selects the last
    name, and otherwise InputError is raised.
    """
    if requested is not None and (matches := match_names([requested], names)):
        return matches[requested]
    candidates = match_names(LABEL_NAMES, names)
    if "label" in candidates:
        return candidates["label"]
    if len(candidates) > 1 or is_label_last:
        candidates.pop("y", None)  # It is more likely to be a coordinate.
    if len(candidates) == 1:
        return next(iter(candidates.values()))
    if not is_required:
        return None
    if choices := format_list(candidates.values()):
        raise InputError(f"any of {choices} may be the label. Choose with --label.")
    if is_label_last and names:
        return names[-1]
    raise InputError(
        f"has no {requested or 'label'!r} among {format_list(names) or 'its columns'}. Name the"
        " labels with --label, or pass --no-header if the table has no header and they are last."
    )


def select_label_column(names: list[str], context: ReadContext, is_last: bool) -> str | None:
    """Apply `find_label_column` to an input. The first source must have the column of --label."""
    requested = (context.expected and context.expected.label) or context.options.label
    match_option_columns("--label", [] if requested is None else [requested], names, context)
    return find_label_column(names, requested, context.is_source, is_last)


def infer_schema(
    columns: Columns, label_name: str | None, context: ReadContext, declared_roles: Roles
) -> tuple[InputSchema, list[str]]:
    """Infer the role of each of `columns`. Return the schema and notes, without side effects.

    `declared_roles` take priority over inferred types, and `context.options` over both.
    """
    overrides = _get_role_overrides(list(columns), context)
    overrides |= {} if label_name is None else {label_name: ColumnRole.LABEL}
    remaining = {name: column for name, column in columns.items() if name not in overrides}
    roles = infer_column_types(remaining)
    for name, column in remaining.items():
        if (role := declared_roles.get(name)) == ColumnRole.TEXT:
            is_numeric = roles[name] in (ColumnRole.NUMBER, ColumnRole.VECTOR)
            roles[name] = ColumnRole.CATEGORY if is_numeric else roles[name]
        elif role and roles[name] not in (ColumnRole.EMPTY, ColumnRole.CONSTANT):
            roles[name] = role
        has_label_word = set(LABEL_NAMES).intersection(split_words(name))
        if label_name and has_label_word and _is_recoded_label(column, columns[label_name]):
            roles[name] = ColumnRole.DUPLICATE_LABEL
    has_id = ColumnRole.ID in overrides.values()
    id_names = find_id_columns(remaining, roles, use_values=not has_id)
    has_features = any(roles[name] in FEATURE_ROLES for name in remaining if name not in id_names)
    if not has_features and ColumnRole.TEXT not in overrides.values():
        # Without any other feature, short phrases in a column such as `name` are the text.
        names = [n for n in remaining if roles[n] in (ColumnRole.TEXT, ColumnRole.HIGH_CARDINALITY)]
        names = [name for name in names if _compute_mean_word_count(remaining[name]) > 1]
        roles |= dict.fromkeys(names, ColumnRole.TEXT)
        id_names = [name for name in id_names if name not in names]
    roles |= dict.fromkeys(id_names, ColumnRole.SECONDARY_ID)
    if id_names and not has_id:
        roles[id_names[0]] = ColumnRole.ID
    image_name, notes = _find_image_column(remaining, roles, context)
    if image_name is not None:
        roles = {name: IMAGE_TABLE_ROLES.get(role, role) for name, role in roles.items()}
        roles[image_name] = ColumnRole.IMAGES
    roles = {name: overrides.get(name) or roles[name] for name in columns}
    kind: InputKind = "table" if image_name is None else "images"
    return InputSchema(kind, label=label_name, roles=roles, local_time=True), notes


def match_option_columns(
    option: str, requested: Sequence[str], names: Sequence[str], context: ReadContext
) -> list[str]:
    """Return the matches in `names` of the values of `option`. The first source must have all."""
    matches = match_names(requested, names)
    if context.is_first_source and (absent := sorted(set(requested) - set(matches))):
        raise InputError(f"has no {format_list(absent)} for {option}. It has {format_list(names)}.")
    return list(matches.values())


def _get_role_overrides(names: list[str], context: ReadContext) -> Roles:
    options, roles = context.options, dict[str, ColumnRole]()
    for option, role, requested in (
        ("--category", ColumnRole.CATEGORY, options.category),
        ("--ignore", ColumnRole.IGNORED, options.ignore),
        ("--text", ColumnRole.TEXT, options.text),
        ("--id", ColumnRole.ID, [] if options.id is None else [options.id]),
    ):
        roles |= dict.fromkeys(match_option_columns(option, requested, names, context), role)
    return roles


def infer_column_types(columns: Columns) -> Roles:
    """Return each column's role as a feature, or the role that says why it cannot be one."""
    return {name: _infer_column_type(" ".join(split_words(name)), x) for name, x in columns.items()}


def _infer_column_type(words: str, column: pa.ChunkedArray) -> ColumnRole:
    """Infer the role of `column`, whose name is the space-separated lower-case `words`."""
    if is_list_type(column.type):
        return ColumnRole.VECTOR
    # The fast path matters for wide tables, since Arrow compiles a pattern on every call.
    is_string = column.type == pa.string()
    is_plain = is_string and cell_parsing.are_plain_numbers(pc.replace_substring(column, ",", "."))
    cells = column if is_plain else cell_parsing.drop_missing(column)
    if not len(cells):
        return ColumnRole.EMPTY
    is_plain = is_plain or not is_string or cell_parsing.are_plain_numbers(cells)
    is_serial_date = DATE_NAME_PATTERN.search(words) and is_serial_date_column(cells)
    if is_serial_date or (not is_plain and is_date_column(cells)):
        return ColumnRole.DATE
    if not is_plain and is_vector_column(cells):
        return ColumnRole.VECTOR
    if (is_plain or _is_numeric_column(cells)) and not _is_code_column(words, cells):
        return ColumnRole.NUMBER
    if is_tag_column(cells := cell_parsing.to_strings(cells)):
        return ColumnRole.TAGS
    distinct_count, word_count = len(cells.unique()), _compute_mean_word_count(cells)
    if distinct_count == 1:  # One value and missing values encode a boolean.
        return ColumnRole.CONSTANT if len(cells) == len(column) else ColumnRole.CATEGORY
    is_mostly_distinct = distinct_count > min(len(cells) / 2, MAX_CODE_COUNT**2)
    min_word_count = MIN_PHRASE_WORDS if is_mostly_distinct else MIN_SENTENCE_WORDS
    if (words.removesuffix("s") in TEXT_NAMES and word_count > 1) or word_count >= min_word_count:
        return ColumnRole.TEXT
    return ColumnRole.HIGH_CARDINALITY if _is_high_cardinality(cells) else ColumnRole.CATEGORY


def _is_high_cardinality(cells: pa.ChunkedArray) -> bool:
    return len(cells.unique()) > max(MIN_ROWS, MAX_DISTINCT_FRACTION * len(cells))


def _is_numeric_column(cells: pa.ChunkedArray) -> bool:
    """Distinguish numbers with a few invalid cells from codes such as 1, 2, 3+ or A/5 21."""
    invalid = cells.filter(~cell_parsing.is_number_like(cells))
    if 2 * len(invalid) > len(cells):
        return False
    if len(invalid) <= 1 or count_matches(cells, r"^[-+]?\d*[.,]\d+$") > len(invalid):
        return True
    is_rare = len(invalid) <= MAX_TYPO_FRACTION * len(cells)
    is_typo = is_rare or len(invalid.unique()) <= MAX_CODE_COUNT
    return is_typo and len(cells.unique()) > MAX_CODE_COUNT


def _is_code_column(words: str, cells: pa.ChunkedArray) -> bool:
    """Return whether numeric `cells` are codes: by name, or as repeated zero-padded integers."""
    if CODE_NAME_PATTERN.search(words):
        return not _has_fractions(cells)
    is_padded = cells.type == pa.string() and count_matches(cells, r"^0\d+$") > 0
    return is_padded and not count_matches(cells, r"\D") and not _is_high_cardinality(cells)


def _has_fractions(column: pa.ChunkedArray) -> bool:
    return count_matches(cell_parsing.to_strings(column), r"^[-+]?\d*[.,]\d*[1-9]\d*$") > 0


def _compute_mean_word_count(cells: pa.ChunkedArray) -> float:
    return pc.mean(pc.count_substring_regex(cell_parsing.to_strings(cells), WORD_PATTERN)).as_py()


def _is_recoded_label(column: pa.ChunkedArray, label_column: pa.ChunkedArray) -> bool:
    """Return whether `column`, such as `class_code`, maps one-to-one to the labels."""
    labels, values = format_cells(label_column), format_cells(column)
    pairs = set(zip(labels, values, strict=True))
    return len(pairs) == len(set(labels)) == len(set(values)) < len(labels)


def find_id_columns(columns: Columns, roles: Roles, use_values: bool = True) -> list[str]:
    """Return the columns that identify rows, best first. Without `use_values`, only by name."""
    ranks = {}
    for index, (name, column) in enumerate(columns.items()):
        words, role = split_words(re.sub(r" \(\d+\)$", "", name)), roles[name]
        has_id_word = ID_WORDS.intersection(words[:1] + words[-1:])
        if role in (ColumnRole.VECTOR, ColumnRole.EMPTY):
            continue
        if has_id_word and (len(words) == 1 or not _has_fractions(column)):  # Not `heat_idx`.
            ranks[name] = 0 if len(words) == 1 else 1
        elif "".join(words) in ID_NAMES:
            ranks[name] = 2
        elif INDEX_NAME_PATTERN.fullmatch(name):
            ranks[name] = 4
        elif use_values and _is_id(words, column, role, is_first=index == 0):
            ranks[name] = 3
    return sorted(ranks, key=lambda name: (-len(columns[name].unique()), ranks[name]))


def _is_id(words: list[str], column: pa.ChunkedArray, role: ColumnRole, is_first: bool) -> bool:
    """Return whether `column` has distinct codes and `is_first`, or has distinct integers.

    The integers must be consecutive, or `words` must be a name such as `sample_no`.
    """
    is_code = role in (ColumnRole.HIGH_CARDINALITY, ColumnRole.CATEGORY)
    if is_code and is_first:
        return len(set(format_cells(column)) - {""}) == len(column)
    is_serial = bool(SERIAL_WORDS.intersection(words[-1:]))
    if role != ColumnRole.NUMBER and not (is_code and is_serial):
        return False
    values = np.unique(parse_numbers(column, dtype="float64"))
    is_consecutive = len(values) >= MIN_ROWS and np.ptp(values) == len(values) - 1
    are_integers = np.isfinite(values).all() and (values == values.round()).all()
    return len(values) == len(column) and bool(are_integers) and (is_consecutive or is_serial)


def _find_image_column(
    columns: Columns, roles: Roles, context: ReadContext
) -> tuple[str | None, list[str]]:
    """Return the column of image paths, unless the table has extracted features, and notes."""
    # If the source has images, no other column is usable.
    types = [] if context.expected and context.expected.kind == "images" else list(roles.values())
    if ColumnRole.VECTOR in types or types.count(ColumnRole.NUMBER) >= MIN_EXTRACTED_FEATURES:
        return None, []
    has_features = any(role in FEATURE_ROLES for role in types)
    samples = {name: format_cells(columns[name][: list_files.PATH_SAMPLE_SIZE]) for name in columns}
    with_suffix = [n for n, x in samples.items() if 2 * sum(map(has_image_suffix, x)) > len(x)]
    others = [name for name in columns if not has_features or IMAGE_WORDS & {*split_words(name)}]
    for name in with_suffix + [name for name in others if roles[name] != ColumnRole.TEXT]:
        paths = list_files.resolve_image_paths(samples[name], context.path)
        if 2 * sum(map(list_files.is_image_file, paths)) > len(paths):
            return name, []
    for name in with_suffix:
        example = next(filter(has_image_suffix, samples[name]))
        if not has_features:
            return name, []  # `check_images` then reports each missing file.
        if re.search(r"[/\\]", example) and "://" not in example:
            raise InputError(
                f"column {name!r} names images that do not exist, such as {example!r}. Correct"
                " the paths, or name it with --id to learn from the other columns."
            )
    return None, [f"skipped the images in {name!r}, which do not exist." for name in with_suffix]
