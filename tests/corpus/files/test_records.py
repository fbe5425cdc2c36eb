import json

import pytest

from electra_jax.common.errors import UserError
from tests.corpus.files.samples import get_rows, parse_table


def test_json_values_are_converted_to_text(tmp_path):
    content = '{"a": 1, "b": null, "c": "cut \\ud83d"}\n{"a": true, "b": NaN, "d": ["x", "y"]}\n'
    assert get_rows(parse_table(tmp_path, content)) == [
        ["1", "", "cut ", ""],
        ["true", "", "", "x y"],
    ]


@pytest.mark.parametrize("indent", [None, 1])
def test_json_array_truncated_at_any_offset_is_refused(tmp_path, indent):
    content = json.dumps([{"text": "a [b]", "n": [1]}, {"text": "c", "n": 20}], indent=indent)
    for length in range(1, len(content)):
        with pytest.raises(UserError, match=r"truncated|not valid JSON"):
            parse_table(tmp_path, content[:length], "data.json")
    with pytest.raises(UserError, match="truncated after record 2"):
        parse_table(tmp_path, content[:-1], "data.json")
    with pytest.raises(UserError, match=r"record 2.*may be truncated"):
        parse_table(tmp_path, content[:-8], "data.json")
    assert len(parse_table(tmp_path, content, "data.json")) == 2
