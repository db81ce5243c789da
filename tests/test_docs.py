import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


# The edge's sigma along its normal is 0.7 / hypot(1, 0.1), so exp(-(pi sigma)^2 / 2) = 0.0913.
@pytest.mark.parametrize(
    ("page", "printed"), [("restore.md", "(3, 400, 600)"), ("mtf.md", "0.091")]
)
def test_python_examples_run(page, printed, capsys):
    exec(re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)[1], {})
    assert capsys.readouterr().out.startswith(printed)
