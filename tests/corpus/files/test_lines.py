import gzip
import os

import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.tables import read_table
from tests.corpus.files.samples import parse_table


@pytest.mark.parametrize("name", ["pipe", "pipe.csv.gz", "pipe.parquet"])
def test_pipe_is_refused_without_blocking(tmp_path, name):
    os.mkfifo(tmp_path / name)
    with pytest.raises(UserError, match="pipes are not read"):
        read_table(tmp_path / name)


def test_invalid_byte_is_located_beyond_the_first_buffer(tmp_path):
    content = b"text\r\n" + b"fine\r\n" * 5000 + b"Ni\xf1o\r\n"
    with pytest.raises(UserError, match="line 5002, is not UTF-8 text after 'Ni'"):
        parse_table(tmp_path, gzip.compress(content), "data.csv.gz")
