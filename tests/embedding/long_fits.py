"""Run fits that would take many minutes, and say when each begins and how it ends."""

import signal

from tests.embedding.jobs import digest, generated, make_job

LONG_FITS = {
    "mixture": {"tol": 0, "max_iter": 10**8},
    "kmeans": {"n_clusters": 15_000, "n_init": 400, "tol": 0},
    "held_out": {"k_range": range(2, 200), "estimator__tol": 0, "estimator__max_iter": 10**6},
    "stability": {"k_range": range(1, 200), "n_subsamples": 1000, "estimator__n_init": 400},
}


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    for name, parameters in LONG_FITS.items():
        estimator, X = make_job(name)
        usual = {key: estimator.get_params()[key] for key in parameters}
        estimator.fit(X).set_params(**parameters)
        try:
            print("fitting", flush=True)
            estimator.fit(generated()[0])
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        print(digest(estimator.transform(X)), flush=True)
        print(digest(estimator.set_params(**usual).fit(X).transform(X)), flush=True)


if __name__ == "__main__":
    main()
