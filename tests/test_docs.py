import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    ("page", "printed"), [("restore.md", "(3, 400, 600)"), ("mtf.md", "0.089")]
)
def test_python_examples_run(page, printed, capsys):
    exec(re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)[1], {})
    assert capsys.readouterr().out.startswith(printed)
