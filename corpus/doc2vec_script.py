# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["gensim==4.4.0", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Distributed bag of words in gensim. `gensim_tools.train_doc2vec` runs this in a subprocess."""

import sys

import numpy as np


def main(input_path: str, output_path: str) -> None:
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    inputs = np.load(input_path)
    word_lists = np.split(inputs["word_indices"].astype(str), inputs["document_ends"][:-1])
    documents = [TaggedDocument(words.tolist(), [index]) for index, words in enumerate(word_lists)]
    model = Doc2Vec(
        dm=0,
        vector_size=inputs["initial_vectors"].shape[1],
        alpha=0.05,
        negative=2,
        ns_exponent=1,
        sample=0,
        min_count=1,
        workers=1,  # A second worker would make the result depend on timing.
        seed=int(inputs["seed"]),
    )
    model.build_vocab(documents)
    model.dv.vectors[:] = inputs["initial_vectors"]
    model.train(documents, total_examples=len(documents), epochs=int(inputs["epochs"]))
    np.save(output_path, model.dv.vectors)


if __name__ == "__main__":
    main(*sys.argv[1:])
