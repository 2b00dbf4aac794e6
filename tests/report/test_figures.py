import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from cardioform.report import section, theme
from cardioform.report.distributions import histograms, means
from cardioform.report.static import save_chart


@pytest.fixture
def drawn(monkeypatch, tmp_path):
    """The Matplotlib axes that a Plotly chart becomes."""

    def draw(chart):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
        save_chart(section.Figure("chart", "Title", "", chart, pd.DataFrame()), tmp_path / "chart.svg")
        return figures[0].axes

    return draw


def test_a_saved_chart_has_the_lines_errors_and_axes_of_the_page_s(drawn):
    chart = theme.chart("Time", "Share")
    chart.add_scatter(x=[1, 10], y=[3, 4], mode="lines", line_shape="hv", name=theme.plain("a<b>&c"))
    chart.add_scatter(x=[5], y=[1], mode="markers", error_x={"array": [2], "arrayminus": [1]})
    chart.add_vline(7).update_xaxes(range=[1, 100]).update_yaxes(range=[5, 0])
    (axes,) = drawn(chart)
    line = axes.lines[0]
    assert (line.get_xydata().tolist(), line.get_drawstyle()) == ([[1, 3], [10, 4]], "steps-post")
    assert (line.get_label(), axes.get_xlabel(), axes.get_ylabel()) == ("a<b>&c", "Time", "Share")
    assert axes.collections[1].get_segments()[0].tolist() == [[4, 1], [7, 1]]
    assert (axes.get_xlim(), axes.yaxis_inverted(), axes.lines[-1].get_xdata()[0]) == ((1, 100), True, 7)


def test_saved_bars_stand_side_by_side_in_their_own_panel(drawn):
    chart = theme.chart(columns=2).add_scatter(x=[0], y=[0], row=1, col=1)
    for heights in ([1, 2], [3, 4]):
        chart.add_bar(x=["I", "II"], y=heights, row=1, col=2)
    left, right = drawn(chart)
    assert not left.patches
    bars = [(bar.get_x(), bar.get_height()) for bar in right.patches]
    assert np.allclose(bars, [(-0.4, 1), (0.6, 2), (0, 3), (1, 4)])


def test_a_trace_that_cannot_be_saved_is_an_error_and_not_a_gap(drawn):
    with pytest.raises(NotImplementedError):
        drawn(theme.chart().add_violin(y=[1, 2]))


@pytest.mark.parametrize("seed", range(12))
def test_no_shared_figure_nor_its_remainder_is_of_a_small_group(seed):
    rng = np.random.default_rng(seed)
    groups = pd.Series(np.repeat(list("abcd"), rng.integers(1, 9, 4)))
    values = pd.DataFrame({"x": np.where(rng.random(len(groups)) < 0.2, np.nan, rng.normal(100, 20, len(groups)))})
    table = means("", "", values, groups, True).data.set_index("Group")
    for column, counted in (("Subjects", groups), ("x", groups[values["x"].notna()])):
        sizes = [int((counted == group).sum()) for group in table[column].dropna().index if group != "All"]
        rest = len(counted) - sum(sizes)
        assert min(sizes, default=5) >= 5 and (rest == 0 or rest >= 5 or not sizes)
    assert table["x"]["All"] == f"{values['x'].mean():.1f} ± {values['x'].std():.1f}"
    assert (histograms("", "", values, True).data["subjects"] >= 5).all()
