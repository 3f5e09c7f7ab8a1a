"""Metadata of Parquet directories, ARFF files and workbooks that changes how cells are read."""

import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from transferable.errors import InputError
from transferable.inputs.loading import read_labelled, read_new, read_pair


def write_parquet_files(directory, files):
    for name, columns in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.table(columns), directory / name)


@pytest.mark.parametrize(
    ("log", "subdirectory", "name"),
    [
        ("_delta_log/0.json", "", "Delta Lake"),
        ("_delta_log/0.json", "site=a", "Delta Lake"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("metadata/v1.metadata.json", "", "Iceberg"),
    ],
)
def test_table_with_transaction_log_is_rejected_by_name(tmp_path, log, subdirectory, name):
    write_parquet_files(tmp_path, {"site=a/0.parquet": {"x": [0.5, 1.5], "label": ["a", "b"]}})
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    with pytest.raises(InputError, match=f"is a {name} table"):
        read_labelled(tmp_path / subdirectory)


def test_parquet_schemas_are_unified(tmp_path):
    first = {"x": [1, 5], "empty": [None, None], "label": ["a", "b"]}
    second = {"label": ["a"], "added": [7.5], "empty": [2.5], "x": [0.5]}
    write_parquet_files(tmp_path, {"0.parquet": first, "1.parquet": second})
    domain = read_labelled(tmp_path)
    assert domain.columns == ["x", "empty", "added"]
    expected = [[1, np.nan, np.nan], [5, np.nan, np.nan], [0.5, 2.5, 7.5]]
    np.testing.assert_array_equal(domain.table, expected)


def test_incompatible_parquet_types_raise_error_with_column(tmp_path):
    write_parquet_files(tmp_path, {"0.parquet": {"size": [1]}, "1.parquet": {"size": ["large"]}})
    with pytest.raises(InputError, match="size has incompatible types"):
        read_labelled(tmp_path)


@pytest.mark.parametrize("labels", [["007", "07", "7"], ["1.50", "a%2Fb", "x"]])
@pytest.mark.parametrize("stored_columns", [{}, {"label": [7]}])
def test_parquet_partition_values_are_strings(tmp_path, labels, stored_columns):
    columns = {"x": [0.5]} | stored_columns
    write_parquet_files(tmp_path, {f"label={label}/0.parquet": columns for label in labels})
    assert read_labelled(tmp_path).labels == [label.replace("%2F", "/") for label in labels]


def format_arff(attributes, rows):
    header = [f"@attribute {attribute}" for attribute in [*attributes, "class {a,b}"]]
    lines = [f"{row},{'ab'[index % 2]}" for index, row in enumerate(rows)]
    return "\n".join(["@relation test", *header, "@data", *lines, ""])


def test_arff_declared_types_override_inference(read_inputs):
    attributes = ["grade {1,2,3}", "code string", "zip numeric", "'due date' real"]
    rows = [f"{1 + i % 3},{10 + i % 4},{10_000 + i % 5},{20_000 + i % 7}" for i in range(30)]
    roles = read_inputs(format_arff(attributes, rows), suffix=".arff").schema.roles
    assert list(roles.values()) == ["category", "category", "number", "number", "label"]


@pytest.mark.parametrize(
    ("java_format", "cell", "expected"),
    [
        ("", "2024-02-01T13:05:00", "2024-02-01T13:05:00"),
        ("dd/MM/yyyy", "01/02/2024", "2024-02-01T00:00:00"),
        ('"MM.dd.yy"', "02.01.24", "2024-02-01T00:00:00"),
        ("yyyyMMddHHmm", "202402011305", "2024-02-01T13:05:00"),
        ("\"yyyy-dd-MM'T'HH:mm:ss.SSS\"", "2024-01-02T13:05:00.250", "2024-02-01T13:05:00"),
        (r"'yyyy-MM-dd\'T\'HH:mm'", "2024-02-01T13:05", "2024-02-01T13:05:00"),
        ("'EEE, d MMM yyyy h:mm a'", "Thu, 1 Feb 2024 1:05 PM", "2024-02-01T13:05:00"),
    ],
)
def test_arff_date_format_is_applied(read_inputs, java_format, cell, expected):
    content = format_arff([f"'sold at' DATE {java_format}"], [f"'{cell}'", "?"] * 2)
    column = read_inputs(content, suffix=".arff").source.raw["sold at"]
    assert (column.kind, column.cells) == ("date", [expected, ""] * 2)


def test_arff_date_in_another_format_raises_error_with_cell(read_inputs):
    content = format_arff(["sold date dd/MM/yyyy"], ["01/02/2024", "02/13/2024"])
    with pytest.raises(InputError, match=r"'sold' is declared as 'dd/MM/yyyy'.*'02/13/2024'"):
        read_inputs(content, suffix=".arff")


def write_workbook(path, cell_xml, needs_calculation=True):
    """Write a table at B2 of the second sheet, with `cell_xml` as each cell of `total`."""
    book = openpyxl.Workbook()
    book.calculation.fullCalcOnLoad = needs_calculation or None
    sheet = book.create_sheet("R&D")
    sheet.append(["", "=TODAY()"])
    sheet.append([None, "x", "total", "label"])
    for index in range(6):
        sheet.append([None, index / 4, 99, "ab"[index % 2]])
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in members.items():
            archive.writestr(name, xml.replace(' t="n"><v>99</v>', cell_xml))
    return path


@pytest.mark.parametrize(
    "cell_xml",
    ["><f>B3*2</f><v />", "><f>B3*2</f>", '><f t="shared" si="0"/>', "><f>B3</f><v>0</v>"],
)
def test_formula_without_stored_value_raises_error_with_column(tmp_path, cell_xml):
    path = write_workbook(tmp_path / "table.xlsx", cell_xml)
    with pytest.raises(InputError, match="formulas with no stored value in 'total'"):
        read_pair(path, path)
    schema = read_pair(path, path, ignore="total").schema
    assert read_new(path, schema)[0].columns == ["x"]


@pytest.mark.parametrize(
    ("cell_xml", "needs_calculation", "expected"),
    [
        ("><f>B3*2</f><v>2.5</v>", True, [2.5]),
        ("><f>B3*0</f><v>0</v>", False, [0]),
        (' t="str"><f>""</f><v></v>', True, []),
    ],
)
def test_formula_with_stored_value_is_read(tmp_path, cell_xml, needs_calculation, expected):
    path = write_workbook(tmp_path / "table.xlsx", cell_xml, needs_calculation)
    assert read_labelled(path).table[0, 1:].tolist() == expected
