"""No modules import each other, counting imports in functions and under `TYPE_CHECKING`."""

import grimp
import pytest


def find_cycles(package: str) -> list[str]:
    """Return the shortest cycle through each import that lies on one, without duplicates."""
    graph, cycles = grimp.build_graph(package, cache_dir=None), {}
    for module in sorted(graph.modules):
        imported_modules = graph.find_modules_directly_imported_by(module)
        for imported in sorted(imported_modules & graph.find_downstream_modules(module)):
            chain = graph.find_shortest_chain(imported, module)
            cycles.setdefault(frozenset(chain), " -> ".join([module, *chain]))
    return list(cycles.values())


def test_the_package_has_no_import_cycle():
    cycles = find_cycles("ddpg_control")
    assert not cycles, "\n".join(cycles)


@pytest.mark.parametrize("block", ["if True:", "if TYPE_CHECKING:", "def load():"])
def test_a_cycle_is_found_wherever_its_import_is(block, tmp_path, monkeypatch):
    sources = {
        "__init__": "",
        "a": "import cyclic.b",
        "b": "import cyclic.c",
        "c": f"{block}\n    import cyclic.a\n",
        "d": "import cyclic.a",
    }
    (tmp_path / "cyclic").mkdir()
    for name, source in sources.items():
        (tmp_path / "cyclic" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert find_cycles("cyclic") == ["cyclic.a -> cyclic.b -> cyclic.c -> cyclic.a"]
