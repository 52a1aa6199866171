"""Imports run one way, in the order of the table in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_folder_imports_only_from_its_own_row_and_those_below():
    manual = (ROOT / "docs" / "architecture.md").read_text()
    table = manual[manual.index("| Folder |") :].partition("\n\n")[0].splitlines()[2:]
    rows = [re.findall(r"`(\w+)(?:/|\.py)`", line.split("|")[1]) for line in table]
    depth = {name: index for index, names in enumerate(rows) for name in names}
    package = ROOT / "efl_fairseq"
    for file in set(package.rglob("*.py")) - {package / "__init__.py"}:
        layer = depth[file.relative_to(package).parts[0].removesuffix(".py")]
        used = re.findall(
            r"^ *(?:from|import) efl_fairseq(?:\.| import )([a-z]\w+)", file.read_text(), re.M
        )
        assert [name for name in used if depth[name] < layer] == [], file
