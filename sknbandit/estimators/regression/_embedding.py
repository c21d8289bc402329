"""`TableEmbedding`: from a raw table to the rows on which the NTK works best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from numbers import Number
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._utils.atomic import atomic
from ..._utils.linalg import batches
from ..._utils.memory import check_dense_size
from ..._utils.mixins import Stored
from ..._utils.typing import Array, Data
from ...data import (
    Accepts,
    as_table,
    check_aligned,
    check_length,
    check_targets,
    column_values,
    read_large_table,
    schema_of,
)
from ...data._basis import CATEGORY, KIND_NAMES
from ...data._values import is_gap
from ...gp._embedding import Embedding, fit_embedding
from ...gp._training_set import BLOCK, TrainingSet, standardised


class TableEmbedding(Stored, TransformerMixin, BaseEstimator):
    """Turn a raw table into the rows on which the `NTK` works best.

    It is the embedding layer of `NTKRegressor`, for use in front of sklearn's Gaussian
    process, `SVC`, `NTKUCB` or any other kernel method. A number enters as itself, as
    its normal score and as soft steps at its quantiles. A category gets an indicator,
    and a gap a flag. A date gets a trend and cycles, and text its principal components.

    With a numeric `y`, the scale of each of these groups is fitted by marginal
    likelihood, along with a few linear combinations of the numbers. Without one, the
    scales are equal. Either way a typical row has a length that suits ``NTK()``.

    Parameters
    ----------
    column_types : dict, default=None
        Maps a column's name or position to "number", "category", "text", "time" or
        "ignore". The types of the other columns are inferred.

    Attributes
    ----------
    column_types_ : dict
        The type of each column, by name or else position; None if it had only gaps.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.gaussian_process import GaussianProcessRegressor
    >>> from sklearn.pipeline import make_pipeline
    >>> from sknbandit import NTK, TableEmbedding
    >>> X = [{"city": city, "age": age} for city in "AB" for age in range(20, 60)]
    >>> y = [row["age"] * (row["city"] == "B") for row in X]
    >>> gp = GaussianProcessRegressor(NTK(bias_bounds="fixed"), normalize_y=True)
    >>> model = make_pipeline(TableEmbedding(), gp).fit(X, y)
    >>> round(model.predict([{"city": "B", "age": 30.1}]).item())
    30
    """

    def __init__(self, *, column_types: Mapping[Any, str] | None = None) -> None:
        self.column_types = column_types

    def __sklearn_is_fitted__(self) -> bool:
        return "_embedding" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _accepts(self) -> Accepts:
        return Accepts(True, True, raw=True, column_types=self.column_types)

    @atomic
    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit the embedding to up to 10,000 of the rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A data frame, an array or dicts, with columns of any type.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Numeric targets. A log, strings or a constant are ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        check_aligned(X=X, y=y)
        matrix = read_large_table(self, X, self._accepts(), reset=True)
        Y, weights = np.zeros((len(matrix), 0)), np.ones(len(matrix))
        if _is_numeric(y):
            check_length(y := check_targets(y), "y", len(matrix))
            Y = standardised(y.reshape(len(y), -1), weights)[0]
            Y = Y[:, Y.any(axis=0)]  # a constant would shrink every scale to nothing
        table = TrainingSet.of(matrix, Y, weights)
        # Without targets, copies mislead no evidence, and show that a category recurs.
        table = table.merged().reweighted() if Y.size else table.shuffled()
        encoding = schema_of(self).encoding_of(matrix)
        return self._adopt(fit_embedding(table, encoding, 1).embedding, X, matrix)

    def _adopt(self, embedding: Embedding, X: Data, matrix: Array) -> Self:
        """Keep an embedding that was fitted to a table, and its categories' labels."""
        basis, self._embedding, self._labels = embedding.basis, embedding, []
        for j in np.unique(basis.owners).tolist():
            column = column_values(as_table(X), j)
            values = [column[i] for i in basis.first_rows(matrix, j)]
            self._labels += ["missing" if is_gap(v) else str(v) for v in values]
        return self

    @property
    def column_types_(self) -> dict[Any, str | None]:
        """The type of each column, as given or inferred."""
        check_is_fitted(self)
        return schema_of(self).column_types(self.n_features_in_)

    def transform(self, X: Data) -> Array:
        """Embed the rows of a table.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Rows with the columns of `fit`. New categories and gaps are allowed.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_features_out)
            Finite numbers.
        """
        check_is_fitted(self)
        X = read_large_table(self, X, self._accepts(), reset=False)
        check_dense_size(shape := (len(X), self._embedding.width), "the embedding")
        Z = np.empty(shape)
        for i in batches(len(X), BLOCK):
            Z[i] = self._embedding(X[i])
        return Z

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return names such as "age", "age_step0", "city_Paris" and "combination0".

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns; by default those of `fit`, or "x0", "x1" and on.

        Returns
        -------
        names : ndarray of str
            A distinct name for each column of the output.
        """
        check_is_fitted(self)
        columns = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        sources = schema_of(self).encoding.sources or range(len(columns))
        positions, kinds, _ = self._embedding.basis.layout()
        labels, counts, names = iter(self._labels), Counter[tuple[int, int]](), []
        for position, kind in zip(positions, kinds, strict=True):
            suffix = KIND_NAMES[kind].format(counts[sources[position], kind])
            suffix = f"_{next(labels)}" if kind == CATEGORY else suffix
            names.append(f"{columns[sources[position]]}{suffix}")
            counts[sources[position], kind] += 1
        names += [f"combination{k}" for k in range(self._embedding.width - len(names))]
        is_shared = {name: n > 1 for name, n in Counter(names).items()}
        distinct = [f"{v}_{k}" if is_shared[v] else v for k, v in enumerate(names)]
        return np.array(distinct, dtype=object)


def _is_numeric(y: Data) -> bool:
    """Tell whether `y` holds numbers, even as objects, as nullable dtypes give them."""
    values = np.asarray(y)
    if values.dtype == object:
        return all(isinstance(v, Number | np.bool_) for v in values.flat)
    return values.dtype.kind in "biuf"
