from xml.etree import ElementTree

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.learning.runs.learning_curve import HEIGHT, WIDTH, Series, render_svg


def parse_points(svg):
    line = ElementTree.fromstring(svg).find(".//{*}polyline").get("points")
    return np.array([point.split(",") for point in line.split()], float).reshape(-1, 2)


def test_points_are_scaled_to_the_axes():
    svg = render_svg(Series("steps", "a < b", [(0, -10), (25, 0), (100, 40)]))
    assert parse_points(svg).tolist() == [[0, HEIGHT], [WIDTH / 4, HEIGHT * 0.8], [WIDTH, 0]]
    texts = {text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")}
    assert texts >= {"0", "100", "-10", "40", "steps", "a < b"}


@given(st.lists(st.floats(width=32), max_size=5))
def test_finite_values_are_plotted_within_the_axes(values):
    points = parse_points(render_svg(Series("x", "y", list(enumerate(values)))))
    assert len(points) == np.isfinite(values).sum()
    assert ((points >= 0) & (points <= (WIDTH, HEIGHT))).all()
