"""Generated data of one shape and size, in every form that a case may ask for by name."""

import atexit
import gzip
import logging
import pickle
import threading
from functools import cache, cached_property, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import prince
import pyarrow as pa
from distributed import Client
from scipy import sparse
from sklearn.cluster import BisectingKMeans
from sklearn.preprocessing import normalize

import sessionmix as sm
from benchmarks.interfaces.alternatives import SparseMixture, count_pages, session_of_view
from benchmarks.profiles import build_profiles
from benchmarks.sessions import page_names, write_mirror
from sessionmix.datasets import make_access_log, make_markov_sessions, make_site_sessions

MOST_TO_TRAIN_ON = 10_000
"""A case that applies a fitted model applies one that saw at most this many sessions."""


class Shape(NamedTuple):
    n_pages: int
    mean_length: float
    k: int

    def __str__(self):
        return f"{self.n_pages:,} pages, length {self.mean_length:g}, K={self.k}"


SHAPES = (Shape(11, 3, 2), Shape(43, 26, 7), Shape(6100, 4, 33), Shape(530, 9, 100))


@cache
def _cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    client = Client(n_workers=2, threads_per_worker=1, **options)
    atexit.register(client.shutdown)
    return client


class _QuietHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments): ...


class Workload:
    """Makes each ingredient when it is first asked for, outside any timing."""

    def __init__(self, shape, n):
        self.shape, self.n, self.k = shape, n, min(shape.k, n // 3)
        self._folder = TemporaryDirectory()
        self.folder = Path(self._folder.name)

    def __getattr__(self, name):
        if name not in _RECIPES:
            raise AttributeError(f"No ingredient is called {name!r}.")
        setattr(self, name, self.bind(_RECIPES[name])())
        return getattr(self, name)

    def bind(self, function, X=None):
        """Fill each parameter with the ingredient of its name, and ``X`` with the one named."""
        required = (p.name for p in signature(function).parameters.values() if p.default is p.empty)
        return partial(function, *(getattr(self, X if name == "X" else name) for name in required))

    @cached_property
    def sessions(self):
        drawn = self.planted[0]
        return sm.Sessions.from_codes(drawn.codes, drawn.offsets, page_names(self.shape.n_pages))

    @cached_property
    def polars_frame(self):
        """The sessions as page views in time order, about four sessions to a user."""
        rng, session = np.random.default_rng(0), session_of_view(self.sessions)
        users = pl.Series([f"{n:016x}" for n in rng.integers(2**63, size=self.n // 4).tolist()])
        position = np.arange(len(session)) - self.sessions.offsets[session]
        seconds = rng.integers(30 * 86_400, size=self.n)[session] + 40 * position
        columns = {
            "user": users.gather(rng.integers(len(users), size=self.n)[session]),
            "time": np.datetime64("2025-03-01", "us") + seconds.astype("m8[s]"),
            "page": pl.Series(self.sessions.states.tolist()).gather(self.sessions.codes),
        }
        table = pl.DataFrame(columns).sort("time")
        return pl.from_arrow(table.to_arrow(compat_level=pl.CompatLevel.oldest()))

    @cached_property
    def text_file(self):
        self.polars_column.list.join(" ").to_frame().write_csv(
            path := self.folder / "sessions.txt", include_header=False
        )
        return path

    @cached_property
    def gzip_file(self):
        """The same under the name of the msnbc file, with the page that it is known by."""
        path = self.folder / "msnbc990928.seq.gz"
        text = self.text_file.read_bytes().replace(self.sessions[0][0].encode(), b"frontpage")
        path.write_bytes(gzip.compress(text, 1))
        return path

    @cached_property
    def log_file(self):
        """A log of about ``n`` page views, and four times as many lines."""
        make_access_log(path := self.folder / "access.log", max(100, self.n // 5), random_state=0)
        return path

    @cached_property
    def mirror(self):
        """A site with a page for every hundred sessions."""
        write_mirror(folder := self.folder / "mirror", max(10, self.n // 100))
        return folder

    @cached_property
    def served_mirror(self):
        handler = partial(_QuietHandler, directory=self.mirror)
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=[60], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}{page_names(1)[0]}"

    @cached_property
    def model_file(self):
        sm.save(self.mixture, path := self.folder / "saved.model")
        return path

    @cached_property
    def pickled(self):
        (path := self.folder / "saved.pickle").write_bytes(pickle.dumps(self.mixture))
        return path


def draw_markov(n, shape, k):
    options = {"n_components": k, "n_pages": shape.n_pages, "mean_length": shape.mean_length}
    return make_markov_sessions(n, **options, random_state=0)


def draw_on_site(n, shape, k):
    options = {"tasks_per_group": 1, "pages_per_task": max(2, shape.n_pages // k)}
    return make_site_sessions(n, groups=k, **options, mean_length=shape.mean_length, random_state=0)


def _column(sessions, pages):
    return pa.LargeListArray.from_arrays(sessions.offsets, pages)


def _head(X):
    return X[:MOST_TO_TRAIN_ON]


def _embed(labels, k):
    rng = np.random.default_rng(0)
    return rng.normal(size=(k, 24))[labels] + rng.normal(size=(len(labels), 24))


def _without_empty(table):
    return table[:, table.sum(axis=0) > 0][table.sum(axis=1) > 0]


def new_mixture(k=2):
    return sm.MarkovMixture(k, random_state=0)


def new_tree(k=2, site=None):
    return sm.MultiModalBisectingKMeans(k, site=site, random_state=0)


def new_stability(site, k):
    options = {"k_range": sorted({2, 3, k}), "n_subsamples": 5, "random_state": 0}
    return sm.StabilityKSelector(new_tree(site=site), **options)


_RECIPES = {
    # Sessions from a planted mixture, in each container.
    "planted": draw_markov,
    "labels": lambda planted: planted[1],
    "other_labels": lambda labels, k: (labels + (np.arange(len(labels)) % 5 == 0) + 1) % k,
    "lists": lambda sessions: list(sessions),
    "integer_lists": lambda coded_column: coded_column.to_pylist(),
    "coded_column": lambda sessions: _column(sessions, sessions.codes),
    "arrow_column": lambda sessions: _column(
        sessions, pa.array(sessions.states).take(sessions.codes)
    ),
    "polars_column": lambda arrow_column: pl.Series(arrow_column),
    "pandas_column": lambda arrow_column: arrow_column.to_pandas(),
    "own_codes": lambda sessions: (sessions.codes.copy(), sessions.offsets.copy()),
    "shuffle": lambda n: np.random.default_rng(0).permutation(n),
    # Events.
    "pandas_frame": lambda polars_frame: polars_frame.to_pandas(),
    "arrow_frame": lambda polars_frame: polars_frame.to_arrow(compat_level=pl.CompatLevel.oldest()),
    "sessionized": lambda polars_frame: sm.sessionize(polars_frame),
    "session_numbers": lambda sessionized: np.arange(len(sessionized)),
    "session_of_row": lambda sessionized, session_numbers: sessionized.to_events(session_numbers),
    "log": lambda log_file: sm.read_log(log_file),
    "requests": lambda log: log.requests,
    "views": lambda sessions, labels: pd.DataFrame(
        {
            "session": session_of_view(sessions),
            "cluster": labels.repeat(sessions.lengths),
            "page": sessions.codes,
        }
    ),
    # Timed sessions on a site with text and links.
    "planted_site": draw_on_site,
    "timed_sessions": lambda planted_site: planted_site[0],
    "site": lambda planted_site: planted_site[1],
    "site_parts": lambda site: site.to_dict() | {"links": list(map(tuple, site.links))},
    # Matrices and tables.
    "dense_matrix": _embed,
    "sparse_matrix": lambda sessions: build_profiles(sessions, None),
    "table": lambda sessions, labels: _without_empty(count_pages(sessions, labels)),
    "table_frame": lambda table: pd.DataFrame(table),
    "sparse_table": lambda sparse_matrix: _without_empty(sparse.csr_array(sparse_matrix > 0) * 1.0),
    # Fitted models, and their counterparts.
    "training": lambda sessions: _head(sessions),
    "categorizer": lambda training: sm.PageCategorizer().fit(training),
    "mixture": lambda training, labels: sm.MarkovMixture.from_labels(training, _head(labels)),
    "learner": lambda training, labels: sm.MarkovMixture.from_labels(training, _head(labels)),
    "other_mixture": lambda training, other_labels: sm.MarkovMixture.from_labels(
        training, _head(other_labels)
    ),
    "em": lambda training, labels: SparseMixture(training, _head(labels)),
    "tree": lambda timed_sessions, site, k: new_tree(k, site).fit(_head(timed_sessions)),
    "page_tree": lambda training, k: new_tree(k).fit(training),
    "dense_tree": lambda dense_matrix, k: new_tree(k).fit(_head(dense_matrix)),
    "kmeans": lambda timed_sessions, site, k: BisectingKMeans(k, random_state=0).fit(
        build_profiles(timed_sessions[: 10 * k], site)
    ),
    "page_kmeans": lambda sparse_matrix, k: BisectingKMeans(k, random_state=0).fit(
        _head(sparse_matrix)
    ),
    "dense_kmeans": lambda dense_matrix, k: BisectingKMeans(k, random_state=0).fit(
        normalize(_head(dense_matrix))
    ),
    "vectorizer": lambda timed_sessions, site: sm.ProfileVectorizer(site).fit(timed_sessions),
    "feature_names": lambda vectorizer: vectorizer.get_feature_names_out(),
    "validator": lambda sessions, labels: sm.ChiSquareClusterValidator().fit(sessions, labels),
    "model_validator": lambda training, k: sm.ChiSquareClusterValidator(
        new_mixture(k), n_permutations=99, random_state=0
    ).fit(training),
    "analysis": lambda table_frame: sm.CorrespondenceAnalysis().fit(table_frame),
    "prince_analysis": lambda table_frame: prince.CA(random_state=0).fit(table_frame),
    "held_out": lambda training, k: sm.HeldOutKSelector(new_mixture(), k_range=[k]).fit(training),
    "curve": lambda training: sm.HeldOutKSelector(new_mixture()).fit(training[:300]),
    "stability": lambda timed_sessions, site, k: new_stability(site, k).fit(timed_sessions[:1000]),
    "report": lambda mixture, sessions: sm.ClusterReport(mixture, sessions, validate=False),
    # On a Dask cluster of two processes.
    "client": _cluster,
    "remote": lambda sessionized, client: sm.distributed.scatter(sessionized, client),
    "remote_column": lambda coded_column, client: client.scatter(coded_column, hash=False),
    "remote_labels": lambda labels, client: client.scatter(labels, hash=False),
    "dask_frame": lambda pandas_frame, client: client.persist(
        dask.dataframe.from_pandas(pandas_frame, npartitions=4)
    ),
}
