import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cardioform.report.cohort_table import by_group, cohort_table_block, usual_columns


@pytest.fixture
def rows():
    return pd.DataFrame(
        {
            "subject": [f"s{n}" for n in range(22)],
            "name": "Ada Quill",
            "Gender": ["female"] * 5 + ["M"] * 5 + ["F"] * 10 + ["M", None],
            "age": [*range(40, 50), *range(45, 75, 3), 81, np.nan],
            "group": ["All"] * 10 + ["HCM"] * 10 + ["rare"] * 2,
        }
    )


def test_the_cells_and_tests_are_those_of_a_paper(rows):
    rows = rows[:20]
    table = by_group(usual_columns(rows), rows["group"], tests=True).set_index("Characteristic")
    welch = stats.ttest_ind(rows["age"][:10], rows["age"][10:], equal_var=False).pvalue
    assert list(table) == ["All", "All (group)", "HCM", "p"] and 0 < welch < 0.001
    assert table.to_dict("split")["data"] == [
        ["20", "10", "10", ""],
        ["51.5 (9.7)", "44.5 (3.0)", "58.5 (9.1)", "<0.001"],
        ["15 (75%)", "5 (50%)", "10 (100%)", "0.033"],
        ["5 (25%)", "5 (50%)", "0 (0%)", ""],
    ]
    ages = rows[["age"]].assign(age=rows["age"] - 10 * (rows["group"] == "HCM"))
    welch = stats.ttest_ind(ages["age"][:10], ages["age"][10:], equal_var=False).pvalue
    assert by_group(ages, rows["group"], tests=True)["p"][1] == f"{welch:.3f}"


def test_missing_values_are_counted_and_no_free_text_is_shown(rows):
    table = cohort_table_block(rows, rows["group"], shareable=False).data.set_index("Characteristic")
    assert table.loc["Age, years, mean (SD)", ["rare", "Missing"]].tolist() == ["81.0", "1"]
    assert table.loc["Sex: M, n (%)", "rare"] == "1 (100%)" and "Quill" not in table.to_csv()


def test_a_shareable_table_gives_no_small_group_away(rows):
    block = cohort_table_block(rows, rows["group"], shareable=True)
    assert not block.participant and list(block.data) == ["Characteristic", "All", "HCM"]
    assert not block.data["Characteristic"].str.contains("Sex").any()
