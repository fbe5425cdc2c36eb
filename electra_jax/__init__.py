"""From news articles to a pretrained ELECTRA encoder and an honest benchmark.

Each command is one function of this package. `__init__.pyi` lists the public names.
"""

from pathlib import Path

import lazy_loader

__version__ = "0.1.0"

# A wheel has `corpus` and `eval` inside this package. In a checkout they are its siblings.
if not Path(__file__).with_name("corpus").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
