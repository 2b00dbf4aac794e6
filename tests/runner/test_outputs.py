import pytest

from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import read_cohort
from cardioform.runner.outputs import check_output, is_current, record_derived


@pytest.fixture
def cohort(make_cohort, tmp_path):
    cohort = make_cohort(tmp_path / "study", "abc")
    for name in ("latents.csv", "evaluation.csv"):
        (cohort.folder / name).write_text("made")
        record_derived(cohort, cohort.folder / name)
    return cohort


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    (table := tmp_path / "outcomes.csv").write_text("subject,z01")
    (tmp_path / "soft.csv").symlink_to(table)
    (tmp_path / "hard.csv").hardlink_to(table)
    for name in ("outcomes.csv", "soft.csv", "hard.csv", "cohort.json", "hearts/new.csv"):
        with pytest.raises(CardioformError, match="part of the input"):
            check_output(tmp_path / name, "subject,z01", [table, tmp_path], overwrite=True)


def test_a_file_of_another_kind_needs_overwrite_and_a_killed_run_s_leavings_go(tmp_path):
    (out := tmp_path / "out.csv").write_text("subject,age\n")
    (left := tmp_path / ".partial-99999999-out.csv").touch()
    with pytest.raises(CardioformError, match="holds something else"):
        check_output(out, "subject,z01")
    check_output(out, "subject,z01", overwrite=True)
    check_output(out, "subject,age")
    assert out.exists() and not left.exists()


def test_a_derived_file_is_current_until_it_or_the_cohort_changes(cohort, make_cohort):
    latents, evaluation = cohort.folder / "latents.csv", cohort.folder / "evaluation.csv"
    assert is_current(make_cohort(cohort.folder, "abc"), latents)
    assert not is_current(read_cohort(cohort.folder, {"b"}), latents)
    evaluation.write_text("made from another cohort")
    assert not is_current(cohort, evaluation)
    assert not is_current(make_cohort(cohort.folder, "abcd"), latents) and latents.exists()


def test_an_edited_file_is_copied_once_before_it_is_made_again_and_a_withdrawal_knows_the_copy(cohort, make_cohort):
    check_output(latents := cohort.folder / "latents.csv", "made")
    assert not list(cohort.folder.glob("*edited*"))
    latents.write_text("subject,mine\na,1\nb,2\n")
    for _ in range(2):
        check_output(latents, "subject")
    make_cohort(cohort.folder, "abc", exclude={"b"})
    assert [path.read_text() for path in cohort.folder.glob("latents_edited_*.csv")] == ["subject,mine\na,1\n"]


def test_a_withdrawal_deletes_derived_files_but_not_an_edited_table_that_names_no_one(cohort, make_cohort):
    (cohort.folder / "evaluation.csv").write_text("with my notes")
    make_cohort(cohort.folder, "abc", exclude={"b"})
    assert sorted(path.name for path in cohort.folder.glob("*.csv")) == ["evaluation.csv", "subjects.csv"]
