import pytest

from labfit.report.contribution import verdict


@pytest.mark.parametrize(
    ("own", "expected"),
    [(0.99, "scores better"), (0.952, "within its standard error"), (0.95, "without feedback")],
)
def test_a_lead_counts_only_beyond_the_standard_error(own, expected):
    scores = {"This run": own, "Without feedback": 0.95, "Linear model": 0.9}
    assert expected in verdict(scores, "accuracy", 0.004)
