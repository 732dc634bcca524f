"""Which of the query's terms each candidate holds, and in which fields."""

import numpy as np

from kb.indexing.index import Index
from kb.indexing.terms import KIND_SHIFT, OPENING, Kind, Terms
from kb.store.arrays import Array

_PAIR_WEIGHT = 0.5
_SMOOTHING = 0.3  # about one fairly rare word: keeps a match of next to nothing from counting as complete
_SIEVE = 1 << 16


class Overlap:
    """Each measure gives one value for each candidate. A term weighs the square of its inverse frequency."""

    def __init__(self, index: Index, query: Terms, rows: Array) -> None:
        held, lengths = index.terms_of(rows)
        owners = np.repeat(np.arange(len(rows)), lengths)
        self._fields, self._kinds, self._idf = query.fields, query.terms >> KIND_SHIFT, index.idf(query.terms)
        self._is_word = (self._kinds == Kind.WORD) | (self._kinds == Kind.CHARACTER)
        self._frequencies = index.frequencies(query.terms)
        pairs = _PAIR_WEIGHT * (self._kinds == Kind.PAIR)
        self._term_weights = [self._idf**2 * (self._is_word + with_pairs * pairs) for with_pairs in (False, True)]

        # Most of the candidates' terms are not the query's; a table of low bits discards them before the search.
        sieve = np.zeros(_SIEVE, bool)
        sieve[query.terms % _SIEVE] = True
        likely = np.flatnonzero(sieve.take(held.terms & (_SIEVE - 1)))
        places = np.searchsorted(query.terms, held.terms[likely]).clip(max=len(query.terms) - 1)
        same = query.terms[places] == held.terms[likely]
        self._found = np.zeros((len(rows), len(query.terms)), np.uint8)
        shared, places = likely[same], places[same]
        self._found[owners[shared], places] = held.fields[shared]
        for character in np.flatnonzero(self._kinds == Kind.CHARACTER):  # stands in for the word that it is
            word = query.terms == query.terms[character] % (1 << KIND_SHIFT)
            self._found[:, word] |= self._found[:, [character]]

        words = np.flatnonzero(held.terms >> KIND_SHIFT == Kind.WORD)
        fields = held.fields.take(words)
        is_used = np.bincount(fields, minlength=256) > 0  # few of the sets of fields occur
        self._sets = np.flatnonzero(is_used)
        cells = owners.take(words) * len(self._sets) + (is_used.cumsum() - 1).take(fields)
        masses = np.bincount(cells, index.idf(held.terms.take(words)) ** 2, len(rows) * len(self._sets))
        self._mass = masses.reshape(len(rows), len(self._sets))

    def _weights(self, fields: int, pairs: bool = False) -> Array:
        return np.asarray(self._term_weights[pairs] * (self._fields & fields > 0))

    def _shared(self, weights: Array, theirs: int) -> Array:
        used = np.flatnonzero(weights)
        return np.asarray(np.einsum("ct,t->c", self._found[:, used] & theirs > 0, weights[used]))

    def query_mass(self, fields: int) -> float:
        return float(self._weights(fields).sum())

    def query_share(self, terms: Array) -> float:
        """How much of the query the masked terms are."""
        weights = self._weights(OPENING)
        return float(weights[terms].sum() / (weights.sum() or 1))

    def query_pairs(self, fields: int) -> int:
        return int(np.count_nonzero((self._kinds == Kind.PAIR) & (self._fields & fields > 0)))

    def mass(self, fields: int) -> Array:
        return np.asarray(np.einsum("cf,f->c", self._mass, 1.0 * (self._sets & fields > 0)))

    def coverage(self, ours: int, theirs: int, *, pairs: bool = False, smoothing: float = _SMOOTHING) -> Array:
        """How much of the query's fields `ours` stands in the candidate's fields `theirs`."""
        weights = self._weights(ours, pairs)
        return np.asarray(self._shared(weights, theirs) / (weights.sum() + smoothing))

    def cosine(self, ours: int, theirs: int) -> Array:
        weights = self._weights(ours)
        norms = np.sqrt((weights.sum() + _SMOOTHING) * (self.mass(theirs) + _SMOOTHING))
        return np.asarray(self._shared(weights, theirs) / norms)

    def rarest(self, kind: Kind, ours: int, theirs: int) -> Array:
        """The inverse frequency of the rarest shared term of one kind."""
        used = np.flatnonzero((self._kinds == kind) & (self._fields & ours > 0))
        return np.asarray(((self._found[:, used] & theirs > 0) * self._idf[used]).max(axis=1, initial=0))

    def covered(self, ours: int, theirs: int) -> Array:
        """How much of the candidate's fields `theirs` stands in the query's fields `ours`."""
        return np.asarray(self._shared(self._weights(ours), theirs) / (self.mass(theirs) + _SMOOTHING))

    def rare(self, ours: int, theirs: int, kind: Kind, up_to: int) -> Array:
        """How many terms they share that at most `up_to` threads have."""
        return self._shared(
            1.0 * ((self._kinds == kind) & (self._fields & ours > 0) & (self._frequencies <= up_to)), theirs
        )

    def rarest_missing(self, ours: int, theirs: int) -> Array:
        """The inverse frequency of the rarest word that the candidate lacks."""
        used = np.flatnonzero(self._is_word & (self._fields & ours > 0))
        return np.asarray(((self._found[:, used] & theirs == 0) * self._idf[used]).max(axis=1, initial=0))
