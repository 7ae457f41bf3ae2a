"""Turn text in any script into TF.IDF vectors."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from sessionmix.sessions.factorizing import factorize
from sessionmix.sessions.ragged import offsets_of

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED_RUN = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U000323af]+"
)
_INVISIBLE_IN_WORDS = "\u00ad\u200c\u200d\u2060"  # the soft hyphen and the joiners


def weigh_words(texts: Sequence[str]) -> tuple[sparse.csr_array, np.ndarray]:
    """Return ``log(1 + tf) * log(N / df)``, of shape (n_texts, n_words), and the words."""
    # Splitting at spaces is cheap, so the Unicode work is done once per distinct chunk.
    chunk_counts, chunks = _count_chunks(texts)
    word_counts, words = _count_chunks(_separate_words(chunks))
    weights = chunk_counts @ word_counts
    n_texts_with = np.bincount(weights.indices, minlength=len(words))
    weights.data = np.log1p(weights.data) * np.log(len(texts) / n_texts_with)[weights.indices]
    weights.eliminate_zeros()
    weights.sort_indices()
    return weights, np.array(words, dtype=object)


def _count_chunks(texts: Iterable[str]) -> tuple[sparse.csr_array, list[str]]:
    lengths: list[int] = []

    def all_chunks() -> Iterator[str]:
        for text in texts:
            chunks = text.split()
            lengths.append(len(chunks))
            yield from chunks

    codes, distinct = factorize(all_chunks())
    parts = np.ones(len(codes)), codes, offsets_of(np.array(lengths, dtype=np.int64))
    return sparse.csr_array(parts, shape=(len(lengths), len(distinct))), distinct


def _separate_words(chunks: list[str]) -> list[str]:
    """Rewrite each chunk as its words in lower case, with spaces between them."""
    if not chunks:
        return []
    text = unicodedata.normalize("NFKC", "\n".join(chunks)).casefold()
    # Marks count as letters, which \w denies them: it would cut Hindi at every vowel sign.
    table: dict[int, str | None] = {
        ord(character): character if unicodedata.category(character)[0] in "LMN" else " "
        for character in set(text)
    }
    table |= dict.fromkeys(map(ord, _INVISIBLE_IN_WORDS)) | {ord("\n"): "\n"}
    return re.sub(_UNSPACED_RUN, _character_pairs, text.translate(table)).split("\n")


def _character_pairs(run: re.Match[str]) -> str:
    pairs = " ".join(map("".join, pairwise(run[0])))
    return f" {pairs or run[0]} "
