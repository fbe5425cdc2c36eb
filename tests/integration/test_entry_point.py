import subprocess
import sys

import pytest

import electra_jax
from electra_jax.cli import build_app


@pytest.mark.slow
def test_help_imports_no_heavy_library():
    code = "import sys; from electra_jax.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"jax", "numpy", "sklearn", "pyarrow", "transformers"} & set(loaded.stdout.split())


@pytest.mark.slow
def test_every_command_accepts_seed_and_every_public_name_imports():
    def list_commands(app):
        children = [app[name] for name in app if not name.startswith("-")]
        return [leaf for child in children for leaf in list_commands(child)] if children else [app]

    commands = list_commands(build_app())
    assert len(commands) == 20
    for command in commands:
        arguments = command.assemble_argument_collection()
        assert any("--seed" in argument.names for argument in arguments), command.name
    assert all(callable(getattr(electra_jax, name)) for name in electra_jax.__all__)
