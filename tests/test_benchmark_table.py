import pytest

from benchmarks.table import Row, format_row


def format_cells(samples, unit="s", peers=("a",), **target):
    return format_row(Row("title", unit, peers=peers, **target), samples).split(" | ")


@pytest.mark.parametrize(
    ("sample", "row", "ratio", "result"),
    [
        ({"ours": 2, "a": 9, "b": 3}, {"peers": ("a", "b"), "faster": 2}, "1.50× faster", "missed"),
        ({"ours": 900, "a": 300}, {"unit": "/s", "faster": 2}, "3.00× faster", "met"),
        ({"ours": 4, "a": 2}, {"within": 1.5}, "2.00× as much", "missed"),
        ({"ours": 2, "a": 8, "a solved": False}, {"faster": 3}, "over 4.00× faster", "met"),
        ({"ours": 4, "a": 8, "a solved": False}, {"faster": 3}, "over 2.00× faster", "undecided"),
        ({"ours": 1, "ours solved": False, "a": 8}, {"faster": 3}, "", "missed"),
        ({"ours": 0.2}, {"peers": (), "under": 0.3}, "", "met"),
    ],
)
def test_ratio_and_result(sample, row, ratio, result):
    cells = format_cells([sample], **row)
    assert (cells[3], cells[5]) == (ratio, f"{result} |")


def test_unsolved_run_ranks_last():
    samples = [{"ours": 1, "ours solved": False}, {"ours": 2}, {"ours": 3}]
    assert format_cells(samples, peers=())[1] == "3.00 s"


def test_time_and_steps_have_separate_medians():
    samples = [{"ours": seconds, "ours steps": n} for seconds, n in ((1, 20), (2, 90), (3, 10))]
    assert format_cells(samples, peers=())[1] == "2.00 s, 20 steps"
