from itertools import product

import pytest

from electra_jax.corpus.nli.cleaning import clean_text
from tests.corpus.nli.news import clean_news, make_news

LEAD = "Dumating kahapon ang mga bagong tren mula sa ibang bansa."


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("— Juan Cruz (@juan_cruz) March 3, 2020", "embedded post's signature"),
        ("Grabe ang baha dito sa amin ngayon pic.twitter.com/abc.", "embedded post's signature"),
        ("Watch the whole interview at https://example.org/tv today.", "web or mail address"),
        ("The mayor opens the new bridge on Monday. (AP Photo/Ana Diaz)", "caption or credit"),
        ("Warga melintas di depan pasar lama . ( Foto : Antara )", "caption or credit"),
        ("The mayor opens the new bridge. REUTERS/Ana Diaz", "heading, list item or fragment"),
        ("WHAT THE SENATORS SAID ABOUT THE PLAN.", "heading in capitals"),
        ("Read it all now.", "too short"),
        ("word " * 400 + "end.", "too long"),
        ('He said: "We will open the bridge on Monday."', "kept"),
        ("The train left at 10:30 and reached 90 km/h (56 mph).", "kept"),
    ],
)
def test_paragraph_gets_expected_drop_reason(text, reason):
    news = make_news(6)
    news[0].insert(3, text)
    assert clean_news(news)[1][text] == reason


@pytest.mark.parametrize("template", ["Baca juga: {}", "Basaha usab : {}", "It rained. ዜና ይህ: {}"])
def test_link_labels_are_detected_by_frequency(template):
    news, headlines = make_news(6), make_news(1, seed=1)[0]
    for article, headline in zip(news, headlines, strict=False):
        article.insert(3, template.format(headline))
    news[5].append(link_with_dash := template.replace(":", " -").format(LEAD).replace("  ", " "))
    reasons = clean_news(news)[1]
    links = [link_with_dash, *map(template.format, headlines)]
    assert {reasons[link] for link in links} == {"link or labelled line"}


@pytest.mark.parametrize(
    "dateline",
    [
        "MANILA - ",
        "MANILA, Philippines — ",
        "Jakarta ( ANTARA News ) - ",
        "Merdeka.com – ",
        "CEBU: ",
        "blokTuban.com - ",
    ],
)
def test_datelines_are_stripped(dateline):
    news = make_news(6)
    news[0].insert(0, dateline + LEAD)
    stories, reasons = clean_news(news)
    assert reasons[LEAD] == "kept"
    assert stories.paragraphs.trim_counts["dateline"] == 1


def test_caseless_dateline_is_detected_by_frequency():
    news = make_news(6)
    leads = [article[0] for article in news]
    for article in news:
        article[0] = "दिल्ली — " + article[0]
    assert set(leads) <= set(clean_news(news)[1])


def test_dash_in_prose_is_preserved_and_sign_off_is_stripped():
    news = make_news(6)
    lead = "Raisa - Hamish menikah di Jakarta pada hari Minggu ."
    news[0][0], news[1][-1] = lead, LEAD + " (adi/nva)"
    reasons = clean_news(news)[1]
    assert reasons[lead] == reasons[LEAD] == "kept"


def test_clean_text_removes_only_stray_characters():
    assert clean_text("\ufeffpag\u00adasa\x00 \u00a0e\u0301\ufffd\ud800") == "pagasa é"
    assert clean_text("a \ufffd b") == "a b"
    assert clean_text("می\u200cخواهم") == "می\u200cخواهم"


@pytest.mark.parametrize(
    ("language", "first_letter", "stop"),
    [
        *(("am", "ሀ", stop) for stop in ("።", "፡፡", "::", " ፡፡")),
        *(("hi", "क", "|"), ("bn", "ক", "৷"), ("hy", "ա", ":"), ("el", "α", ";")),
        *(("bo", "ཞ", "།"), ("sat", "ᱚ", "᱾"), ("mni", "ꯀ", "꯫")),
    ],
)
def test_non_latin_terminators_end_usable_sentences(language, first_letter, stop):
    letters = [chr(ord(first_letter) + offset) for offset in range(5)]
    news = make_news(4, words=list(map("".join, product(letters, repeat=5))), stop=stop)
    # Most paragraphs end with a period, so one without a known terminator would be dropped.
    reasons = clean_news([*([" ".join(article)] for article in news), *make_news(6)], language)[1]
    assert {reasons.get(sentence) for article in news for sentence in article} == {"kept"}
