import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from labfit.network.bases import KINDS, Basis, Space, dense
from labfit.network.rendering import Renderer


@given(st.sampled_from(KINDS), st.sampled_from([1, 5, 64, 97]), st.sampled_from([7, 64, 400, 1001]))
def test_renderer_is_the_matrix_of_cell_means(kind, size, cells):
    basis, rng = Basis(kind, size), np.random.default_rng(size)
    render, matrix = Renderer(basis, Space(cells, True), np.float64), dense(basis.on_cells(cells))
    coefficients, gradient = rng.normal(size=(2, 3, size)), rng.normal(size=(2, 3, cells))
    np.testing.assert_allclose(render(coefficients), coefficients @ matrix.T, atol=1e-9)
    np.testing.assert_allclose(render.back(gradient), gradient @ matrix, atol=1e-9)
