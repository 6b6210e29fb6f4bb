"""Probes by scikit-learn, on the same shares of the rows as ours."""

import warnings

from contest import enter, probe_problem
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def probes(rows, width, kind, most_rows=None, epochs=200, rate=3e-3):
    """`most_rows` and `epochs` let it stop once its score equals ours."""
    features, label = probe_problem(rows, width)
    train, test = slice(most_rows or rows * 8 // 10), slice(rows * 9 // 10, None)
    warnings.simplefilter("ignore")

    def work():
        perceptron = MLPRegressor(
            hidden_layer_sizes=(64, 64), max_iter=epochs, learning_rate_init=rate, random_state=0
        )
        model = Ridge() if kind == "linear" else make_pipeline(StandardScaler(), perceptron)
        return model.fit(features[train], label[train]).score(features[test], label[test])

    return work


enter(probes=probes)
