from tests.corpus.nli.news import clean_news, make_news


def test_stories_are_not_merged_by_shared_footer():
    news = make_news(12)
    for index, article in enumerate(news):
        article.append(
            f"Follow our newsroom for the latest on this and other stories, desk {index}."
        )
    stories, _ = clean_news(news)
    assert len(stories) == 12
    assert stories.paragraphs.count_dropped() == {"repeated across stories": 12}


def test_stories_include_reprints_excerpts_and_reflowed_copies():
    news = make_news(8, paragraph_count=10)
    edited = [f"{paragraph[:-1]} daw." for paragraph in news[1]]
    stories, _ = clean_news([*news, news[0], edited, news[2][3:6], [" ".join(news[3])]])
    assert stories.article_story_ids.tolist() == [*range(8), 0, 1, 2, 3]
    assert stories.paragraphs.is_usable.sum() == 80


def test_stories_drop_sentence_repeated_inside_another_paragraph():
    news = make_news(8)
    news[1][2] = " ".join([news[1][2], news[0][2], *make_news(1, seed=5)[0][:2]])
    reasons = clean_news(news)[1]
    assert reasons[news[0][2]] == reasons[news[1][2]] == "repeated across stories"


def test_stories_drop_paragraph_with_reordered_words():
    news = make_news(8)
    news[1][2] = " ".join(news[0][2][:-1].lower().split()[::-1]) + "."
    reasons = clean_news(news)[1]
    assert reasons[news[0][2]] == reasons[news[1][2]] == "repeated across stories"


def test_stories_have_no_premise_before_gap_or_article_end():
    news = make_news(2, paragraph_count=4)
    news[0].insert(2, "A heading")
    assert clean_news(news)[0].find_premises().tolist() == [0, 3, 5, 6, 7]
