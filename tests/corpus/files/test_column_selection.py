import pytest

from electra_jax.common.errors import UserError


@pytest.mark.parametrize(
    ("content", "text_columns", "label_columns"),
    [
        ("label,S2,S1\n0,b,a", ("S1", "S2"), ("label",)),
        (
            "id,Question_1,Question_2,is_duplicate\n1,a,b,0",
            ("Question_1", "Question_2"),
            ("is_duplicate",),
        ),
        ("title,text,category,label\nt,a,c,0", ("text",), ("label",)),
        ("no,kalimat,label\n1,harga beras naik,0", ("kalimat",), ("label",)),
        ("penulis,isi,label\nBudi Santoso,harga beras naik,0", ("isi",), ("label",)),
        ("text,text_pair,label\na,b,0", ("text", "text_pair"), ("label",)),
        ("text,author,label\na,Juan dela Cruz,0", ("text",), ("label",)),
        ("text,source,label\na,The Daily News,0\nb,The Daily News,1", ("text",), ("label",)),
        ("source,target,label\nx y z,u v w,0", ("source", "target"), ("label",)),
        ("query,passage,label\nx,u v w,0", ("query", "passage"), ("label",)),
        ("s1,s2,sentence1_parse,label\na,b,(ROOT (S (NP a))),0", ("s1", "s2"), ("label",)),
        ('{"text": "a", "meta": {"b": "c d e"}, "label": 0}', ("text",), ("label",)),
        ('{"text": "a", "mask": [true, true, false], "label": 0}', ("text",), ("label",)),
        ("text,label,label_text\na,0,card not working", ("text",), ("label",)),
        ("id,text,absent,sick\n1,a,0,1", ("text",), ("absent", "sick")),
        ("id,句子,label\n1,好,0", ("句子",), ("label",)),
        ("a,b,label\nisa dalawa tatlo,apat lima anim,0", ("a", "b"), ("label",)),
    ],
)
def test_text_and_label_columns_are_inferred(parse_examples, content, text_columns, label_columns):
    examples = parse_examples(content)
    assert (examples.text_columns, examples.label_columns) == (text_columns, label_columns)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b,c,label\nx y z,x y z,x y z,0", {}, "--text-columns"),
        ("review,comment,label\na,b,0", {}, "--text-columns"),
        ("text,reply,label\na,one two three,0", {}, "'reply'.*--text-columns text,reply"),
        ("text,target,label\na,one two three,0", {}, "--text-columns text,target"),
        ("source,text,label\nx y z.,a,0\nx y z.,b,1", {}, "--text-columns source,text"),
        ("text,text_b,label\na,b,0", {}, "--text-columns text,text_b"),
        ("query,text,label\na,b,0", {}, "--text-columns query,text"),
        ("s1,s2,context,label\na,b,one two three,0", {}, "'context'.*--text-columns s1,s2"),
        ("text,category,topic\na,b,c", {}, "--label-columns"),
        ("text,absent,sick\na,0,x", {}, "'absent', 'sick'.*--label-columns"),
        ("text,label\na,0", {"text_columns": ["body"]}, "no column 'body'"),
        ("text,label\na,0", {"text_columns": ["text", "label"]}, "none of them a label"),
        ("text,label\na,\nb,", {}, "Every row .* no label"),
    ],
)
def test_ambiguous_or_invalid_columns_raise_error_that_names_fix(
    parse_examples, content, options, message
):
    with pytest.raises(UserError, match=message):
        parse_examples(content, **options)


def test_label_columns_accepts_comma_separated_names(parse_examples):
    examples = parse_examples("text,absent,sick\na, 0 ,1", label_columns=["ABSENT,sick"])
    assert (examples.labels, examples.label_columns) == ([("0", "1")], ("absent", "sick"))
