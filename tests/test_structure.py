"""The source stays easy to find one's way in: unique class names, small packages and no import circles."""

import ast
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import lablag

ROOT = Path(lablag.__file__).parent
FILES = sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.py"))
MOST_FILES = 16


@pytest.fixture(scope="module")
def graph():
    """Every import, those inside functions and under TYPE_CHECKING included."""
    return grimp.build_graph("lablag", exclude_type_checking_imports=False, cache_dir=None)


def test_no_class_name_is_used_twice():
    homes = defaultdict(list)
    for path in FILES:
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path))
    assert "SoftSensor" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_no_package_has_too_many_files_side_by_side():
    counts = Counter(str(path.parent) for path in FILES)
    assert {package: count for package, count in counts.items() if count > MOST_FILES} == {}


def test_no_modules_import_each_other_in_a_circle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # raises a CycleError that names the circle


def test_no_subpackages_import_each_other_in_a_circle(graph):
    packages = filter(graph.find_children, graph.modules)
    assert set().union(*map(graph.nominate_cycle_breakers, packages)) == set()
