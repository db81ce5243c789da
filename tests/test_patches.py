import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from apertura.scenes.patches import cover
from apertura.scenes.tiles import Tiling

FACTORS, CELL_PX = [5, 1, 1, 1], 5
TILING = Tiling.cover((500, 500), FACTORS, blur_width_px=5, core_px=520)
CELLS = TILING.shape[0] // CELL_PX
boxes = st.tuples(*[st.integers(0, CELLS - 1)] * 2, *[st.sampled_from([1, 3, 30, CELLS])] * 2)


def marked_by(boxes):
    marked = np.zeros((CELLS, CELLS), bool)
    for top, left, height, width in boxes:
        marked[np.ix_((top + np.arange(height)) % CELLS, (left + np.arange(width)) % CELLS)] = True
    return marked


@given(st.lists(boxes, min_size=1, max_size=6))
def test_each_mark_has_one_patch_and_lies_a_margin_within_it(boxes):
    marked = marked_by(boxes)
    patches = cover(marked, TILING, FACTORS)
    np.testing.assert_array_equal(sum(patch.cells * 1 for patch in patches), marked)
    assert sum(np.prod(patch.shape) for patch in patches) <= np.prod(TILING.shape)
    for patch in patches:
        for cells, start, side in zip(
            patch.cells.nonzero(), patch.corner, patch.shape, strict=True
        ):
            places = (CELL_PX * cells - start) % TILING.shape[0]
            inside = (places >= 2 * TILING.margin) & (places + CELL_PX <= side - TILING.margin)
            assert side == TILING.shape[0] or inside.all()


def test_far_cars_and_a_corners_borders_cost_a_part_of_the_tile():
    for boxes in ([(10, 10, 2, 3), (60, 70, 2, 3)], [(0, 0, 8, CELLS), (0, 0, CELLS, 8)]):
        areas = [np.prod(patch.shape) for patch in cover(marked_by(boxes), TILING, FACTORS)]
        assert (len(areas), sum(areas) < np.prod(TILING.shape) / 2) == (2, True)
