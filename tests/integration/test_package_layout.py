"""`corpus` and `eval` are top-level directories, but importable only inside `electra_jax`."""

import subprocess
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("package", ["corpus", "eval"])
def test_package_has_one_import_name(package, monkeypatch):
    assert import_module(f"electra_jax.{package}").__name__ == f"electra_jax.{package}"
    monkeypatch.syspath_prepend(ROOT)
    with pytest.raises(ImportError, match=f"as electra_jax.{package}"):
        import_module(package)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_no_symbolic_link_is_tracked():
    command = ["git", "-C", ROOT, "ls-files", "--stage"]
    entries = subprocess.check_output(command, text=True).splitlines()
    assert entries and not [entry for entry in entries if entry.startswith("120000 ")]
