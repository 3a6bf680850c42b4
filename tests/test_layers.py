"""Imports point down the table in docs/architecture.md."""

import ast
import re


def test_imports_point_down(root):
    page = (root / "docs/architecture.md").read_text(encoding="utf-8")
    layers = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", page, re.MULTILINE)
    package = root / "mmpretrain_ipe"
    upward = []
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        if own == "__init__":
            continue
        assert own in layers, f"{own} is missing from the table"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                modules = [f"{node.module}.{alias.name}" for alias in node.names]
            used = {m.split(".")[1] for m in modules if m.startswith("mmpretrain_ipe.")}
            above = set(layers[: layers.index(own)])
            upward += [f"{path.relative_to(package)} imports {name}" for name in used & above]
    assert not upward
