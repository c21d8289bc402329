"""Free text as a fixed number of floats, with no vocabulary and no fitting.

A text is read as the set of its words. Each word is hashed (Weinberger et al. 2009),
and the hashes are packed into floats, so that text can travel in the same matrix as
the other columns. The floats are codes and not quantities: only `word_hashes` can read
them, and they must stay in float64.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from .._utils.typing import Array

#: The number of matrix positions that one column of text takes.
TEXT_WIDTH = 32
#: A float64 holds 53 bits exactly, which is room for three hashes.
HASH_BITS, _PER_FLOAT = 17, 3
MAX_WORDS = TEXT_WIDTH * _PER_FLOAT
_SHIFTS = HASH_BITS * np.arange(_PER_FLOAT)
_LARGEST = 2**HASH_BITS - 1
# Chinese and Japanese put no spaces between words, so each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[^\\W{_UNSPACED}]+|[{_UNSPACED}]")


def encode_text(texts: Sequence[str | None]) -> Array:
    """Return `TEXT_WIDTH` floats for each text; those of None are NaN.

    Case, punctuation, order and repeats are ignored. Of a long text, the first
    `MAX_WORDS` distinct words are kept.
    """
    hashes = np.zeros((len(texts), MAX_WORDS), dtype=np.int64)
    for row, text in zip(hashes, texts, strict=True):
        words = list(dict.fromkeys(_WORD.findall((text or "").lower())))[:MAX_WORDS]
        row[: len(words)] = [crc32(word.encode()) % _LARGEST + 1 for word in words]
    packed = (hashes.reshape(-1, TEXT_WIDTH, _PER_FLOAT) << _SHIFTS).sum(axis=2)
    encoded = packed.astype(np.float64)
    encoded[[text is None for text in texts]] = np.nan
    return encoded


def word_hashes(encoded: Array) -> Array:
    """Unpack `encode_text`: `MAX_WORDS` integers for each row, padded with 0."""
    packed = np.fmax(encoded, 0.0).astype(np.int64)
    return (packed[:, :, None] >> _SHIFTS & _LARGEST).reshape(len(encoded), MAX_WORDS)
