"""Map the tags of common tagsets to the word classes that Modified EDA distinguishes."""

import re
from functools import cache

NOUN, VERB, ADJECTIVE, ADVERB = "noun", "verb", "adjective", "adverb"
PROPER_NOUN, OTHER = "proper_noun", "other"

# Universal Dependencies, Penn and idn-tagged-corpus, INACL, MorphInd, Wordnet and the thesaurus.
# NND is idn-tagged-corpus's classifier, which unlike a noun has no synonyms.
TAG_PATTERNS = {
    PROPER_NOUN: "PROPN|NNPS?",
    NOUN: "NOUN|NN[SO]?|N[SP][DFM]|N",
    VERB: "VERB|VB[A-Z]?|V[SP][AP]|V",
    ADJECTIVE: "ADJ|JJ[RS]?|A[SP][PS]|A|S",
    ADVERB: "ADV|RB[RS]?|D--|R",
}


@cache
def get_word_class(tag: str) -> str:
    tag = re.sub("^[BI]-(?=[A-Z])", "", tag.strip().upper())
    return next((name for name, regex in TAG_PATTERNS.items() if re.fullmatch(regex, tag)), OTHER)
