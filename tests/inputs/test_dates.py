from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pandas as pd
import pytest

from transferable.errors import InputError
from transferable.inputs.loading import read_labelled, read_new, read_pair


def make_frame(*cells, **columns):
    return pd.DataFrame({"day": cells, **columns, "label": list("ab")})


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-02-01", "2024/03/13"),
        ("01/02/2024", "13/03/2024"),
        ("2/1/24", "3/13/24 12:00 AM"),
        ("01.02.2024", "13.03.2024"),
        ("01.02.2024", "03/13/2024"),
        ("1-Feb-2024", "March 13, 2024"),
    ],
)
def test_date_formats_are_converted_to_iso(cells):
    actual = read_labelled(make_frame(*cells)).raw["day"].cells
    assert actual == ["2024-02-01T00:00:00", "2024-03-13T00:00:00"]


def test_serial_date_is_converted_to_iso():
    target = read_pair(make_frame("2024-02-01", "2024-03-13"), make_frame(45323.25, None)).target
    assert target.raw["day"].cells == ["2024-02-01T06:00:00", ""]


def test_invalid_date_raises_error_with_row():
    with pytest.raises(InputError, match=r"row 1, column 'day'.*'2024-02-31'"):
        read_labelled(make_frame("2024-02-01", "2024-02-31"))


@pytest.mark.parametrize(
    "cells",
    [
        ("2025-03-06T18:25:00-08:00", "2025-07-06T06:05:00.000Z"),
        ("6 Mar 2025 6:25 PM PST", "2025-07-06 06:05 GMT+0200"),
        pd.to_datetime(["2025-03-06 18:25", "2025-07-06 06:05"]).tz_localize("Asia/Tokyo"),
        (
            datetime(2025, 3, 6, 18, 25, tzinfo=timezone(timedelta(hours=1))),
            datetime(2025, 7, 6, 6, 5, tzinfo=timezone(timedelta(hours=2))),
        ),
    ],
)
def test_zoned_times_keep_local_time(cells):
    pair = read_pair(make_frame("2025-03-06 18:25", "2025-07-06 06:05"), make_frame(*cells))
    assert pair.target.raw == pair.source.raw


def test_schema_without_local_time_converts_to_utc():
    frame = make_frame("2025-03-06T18:25:00-08:00", "2025-07-06")
    schema = replace(read_pair(frame, frame).schema, local_time=False)
    assert read_new(frame, schema)[0].raw["day"].cells[0] == "2025-03-07T02:25:00"


def test_workbook_keeps_times_after_first_cell_at_midnight(tmp_path):
    frame = make_frame(datetime(2024, 2, 1), datetime(2024, 2, 1, 17, 30))
    frame.to_excel(path := tmp_path / "table.xlsx", index=False)
    assert read_labelled(path).raw["day"].cells == ["2024-02-01T00:00:00", "2024-02-01T17:30:00"]


@pytest.mark.parametrize("cells", [("01/02/2024", "03/04/2024"), ("13/02/2024", "03/14/2024")])
def test_ambiguous_or_inconsistent_date_order_is_rejected(cells):
    with pytest.raises(InputError, match=r"column 'day'.*day or the month"):
        read_labelled(make_frame(*cells))


def test_date_order_is_inherited_only_for_the_same_separator():
    source = make_frame("01/02/2024", "03/13/2024")
    pair = read_pair(source, make_frame("01/02/2024", "01.02.2024"))
    assert [cell[:10] for cell in pair.target.raw["day"].cells] == ["2024-01-02", "2024-02-01"]
    assert any("month first" in note for note in pair.notes)
    with pytest.raises(InputError, match="day or the month"):
        read_pair(source, make_frame("01-02-2024", "03-04-2024"))


def test_new_data_uses_date_order_of_target():
    pair = read_pair(make_frame("01/02/2024", "03/13/2024"), make_frame("1/2/24", "13/3/24"))
    new, _ = read_new([{"day": "01/02/2024"}], pair.schema)
    assert new.raw["day"].cells == ["2024-02-01T00:00:00"]


@pytest.mark.parametrize("step", [1, -1])
def test_date_order_is_independent_of_column_order(step):
    frame = make_frame("01/02/2024", "03/04/2024", end=["13/04/2024", "14/04/2024"])
    assert read_labelled(frame.iloc[:, ::step]).raw["day"].cells[0].startswith("2024-02-01")
