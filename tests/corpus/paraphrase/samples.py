"""Model-written sample data."""

THESAURUS = {
    "rumah": {"tag": "n", "sinonim": ["wisma ", "", "rumah", "griya (jw)", "tinggal"]},
    "tinggal": {"tag": "v", "sinonim": ["menetap"]},
    "besar": {"tag": "a", "sinonim": ["raya"], "antonim": ["kecil"]},
    "mengapa": {"tag": "pron", "sinonim": ["kenapa"]},
}
CONLLU = """# text = Bukunya # hilang
1-2 Bukunya _ _ _ _ _ _ _ _
1 Buku buku NOUN _ _ 4 nsubj _ _
2 nya dia PRON _ _ 1 nmod _ _
2.1 itu itu DET _ _ _ _ _ _
3 # # SYM _ _ 4 dep _ _
4 hilang hilang VERB _ _ 0 root _ _

1 Ya ya INTJ _ _ 0 root _ _""".replace(" ", "\t").replace("#\ttext", "# text")
