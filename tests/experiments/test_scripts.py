"""Every experiment runs with --quick, and writes its three outputs."""

import importlib
import json
import pkgutil

import pytest

import experiments

MODULES = {module.name for module in pkgutil.iter_modules(experiments.__path__) if not module.ispkg}
SCRIPTS = sorted(MODULES - {"harness"})


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_quick_run_writes_json_a_table_and_a_figure(name, tmp_path, capsys):
    main = importlib.import_module(f"experiments.{name}").main
    main(["--quick", "--seed", "1", "--out", str(tmp_path)])

    (path,) = tmp_path.glob(f"{name}/quick-seed1-*/results.json")
    assert '"$float": "nan"' not in path.read_text()
    record = json.loads(path.read_text(), parse_constant=refuse)
    assert record["settings"]["seed"] == 1
    assert record["versions"]["jax"]
    assert record["device"]["backend"]
    assert record["cells"]
    assert record["tables"]
    assert all(table["rows"] for table in record["tables"])
    assert path.with_name("table.md").read_text() in capsys.readouterr().out
    assert path.with_name("figure.png").read_bytes().startswith(b"\x89PNG")
