"""Labels stay tied to the content of their rows when the ids are row indices."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transferable

ANNOTATIONS = Path("out/to_label.csv")


def make_frame(seed, is_binary=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(40, 4))).add_prefix("x")
    frame = (frame > 0).astype(int) if is_binary else frame
    return frame.assign(hour=np.arange(40) % 8, label=np.where(frame.x0 > 0, "a", "b"))


def run_adapt(target, is_binary=False, **options):
    source, target = make_frame(0, is_binary), target.drop(columns="label")
    return transferable.adapt(source, target, method="nearest", **options)


def fill_annotations(target, is_binary=False):
    run_adapt(target, is_binary, out="out")
    frame = pd.read_csv(ANNOTATIONS)
    frame = frame.assign(label=target.label[frame.id].to_numpy())
    frame.to_csv(ANNOTATIONS, index=False)
    return frame


@pytest.mark.parametrize("is_binary", [False, True])
def test_moved_annotation_file_is_rejected_for_new_or_reordered_rows(is_binary):
    fill_annotations(target := make_frame(1, is_binary), is_binary)
    ANNOTATIONS.rename("download.csv")
    shutil.rmtree("out")
    for other in make_frame(2, is_binary), target[::-1].reset_index(drop=True):
        with pytest.raises(transferable.InputError, match="not in this target"):
            run_adapt(other, is_binary, known="download.csv")


def test_constant_columns_do_not_hide_a_new_table():
    def make_target(seed):
        return make_frame(seed).assign(x1=0, x2=0, x3=0, hour=0)

    frame = fill_annotations(make_target(1))
    with pytest.raises(transferable.InputError, match="not in this target"):
        run_adapt(make_target(2), known=frame)


def test_labels_are_accepted_after_corrections_and_ignored_columns():
    frame = fill_annotations(target := make_frame(1))
    target.loc[frame.id[0], "x1"] += 1
    for changed, ignore in (target, ["x2"]), (target.assign(x1=target.x1 * 100), []):
        result = run_adapt(changed, known=ANNOTATIONS, ignore=ignore)
        assert result.model.metadata.training_label_count == 20

    target.iloc[frame.id[0], :4] += 1
    with pytest.raises(transferable.InputError, match=f"as '{frame.id[0]}' are not.*'row_hash'"):
        run_adapt(target, known=frame)
    frame.loc[0, "row_hash"] = ""
    assert run_adapt(target, known=frame).model.metadata.training_label_count == 20


def test_file_without_row_hash_column_is_checked_against_the_hidden_file():
    frame = fill_annotations(target := make_frame(1)).drop(columns="row_hash")
    frame.to_csv(ANNOTATIONS, index=False)
    # This keeps to_label.csv, and so must keep its row hashes.
    assert "cannot read or match" in run_adapt(make_frame(2), out="out").notes[-1]
    for other in make_frame(2), target[::-1].reset_index(drop=True):
        with pytest.raises(transferable.InputError, match="now have other ids"):
            run_adapt(other, known=ANNOTATIONS)
    target.iloc[0, 0] += 1
    assert run_adapt(target, known=ANNOTATIONS).model.metadata.training_label_count == 20

    for content in '{"0": "a', "[]", '{"0": 1}':
        Path("out/.to_label.json").write_text(content)
        with pytest.raises(transferable.InputError, match=r"\.to_label\.json is damaged"):
            run_adapt(target, known=ANNOTATIONS)


def test_label_typed_into_row_hash_column_is_not_overwritten():
    result = run_adapt(make_frame(1), out="out")
    run_adapt(make_frame(2), out="out")
    assert ANNOTATIONS.read_text() != result.to_label
    ANNOTATIONS.write_text(content := "id,purpose,label,row_hash\n3,teach,,a\n")
    result.save("out")
    assert ANNOTATIONS.read_text() == content
