import cardioform as cf
from cardioform.formats.tables.write import read_table, write_table


def test_a_warning_follows_its_subject_into_the_codes_and_they_still_decode(tmp_path):
    one_job = cf.Execution(jobs=1)
    cohort = cf.generate_cohort(2, tmp_path / "cohort", execution=one_job)
    table = cohort.table.assign(status=["ok", "warning"], message=["", "The base is doubtful."])
    write_table(table, cohort.folder / "subjects.csv")
    cf.encode_cohort(cohort.folder, tmp_path / "codes.csv", refine=False, execution=one_job)
    codes = read_table(tmp_path / "codes.csv")
    assert (list(codes["status"]), codes["message"][1]) == (["ok", "warning"], "The base is doubtful.")
    assert cf.decode_codes(tmp_path / "codes.csv", tmp_path / "again", execution=one_job).subjects == cohort.subjects
