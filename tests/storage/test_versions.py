"""What one release stores, every later one opens."""

import json

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import sessionmix as sm
from sessionmix.io.storage import migrations
from sessionmix.io.storage.values import kinds_by_name
from tests.storage import documents
from tests.storage.samples import HERE, describe_format, draw_sessions, input_for, outputs_of

VERSIONS = [HERE / f"v{version}" for version in range(1, migrations.current_version() + 1)]
FILES = sorted(HERE.glob("v*/*.smix"))


def test_each_version_has_its_samples_and_each_step_its_migration():
    assert {file.parent for file in FILES} == set(VERSIONS)


def test_stored_fields_change_only_with_the_format_version():
    recorded = json.loads((VERSIONS[-1] / "format.json").read_text())
    assert describe_format() == recorded, "Follow the steps in sessionmix/io/storage/migrations.py."


def test_the_samples_hold_every_stored_class_and_field():
    stored = {}
    for file in VERSIONS[-1].glob("*.smix"):
        for record in documents.read(file).records:
            stored.setdefault(record["kind"], set()).update(record["fields"])
    assert stored.keys() == kinds_by_name().keys()
    for name, kind in kinds_by_name().items():
        assert stored[name] >= {*kind.fields, *kind.fitted}, name


def test_every_public_estimator_is_stored():
    public = [getattr(sm, name) for name in sm.__all__]
    estimators = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    assert len(estimators) >= 8
    assert estimators <= {kind.cls for kind in kinds_by_name().values()}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_stored_sample_gives_what_it_gave(file, reloaded):
    expected = json.loads(file.with_suffix(".json").read_text())
    outputs = outputs_of(file.stem, reloaded(sm.load(file)))
    assert expected
    for key, values in expected.items():
        if outputs[key].dtype.kind == "f":
            np.testing.assert_allclose(outputs[key], values, rtol=1e-9, atol=1e-12, err_msg=key)
        else:
            assert outputs[key].tolist() == values, key


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_stored_samples_go_on_learning(folder):
    mixture, batch = sm.load(folder / "mixture.smix"), draw_sessions(seed=1)
    labels, score = mixture.predict(batch), mixture.score(batch)
    assert mixture.partial_fit(batch).score(batch) > score
    assert np.mean(mixture.labels_ == labels) > 0.95
    halves = sm.load(folder / "kmeans.smix").cut(2).predict(input_for("kmeans"))
    assert set(halves) == {0, 1}


def test_migrations_run_in_order_from_the_files_version(samples, path, monkeypatch):
    def rename(document):
        fields = documents.fields_of(document, "MarkovMixture")
        fields["n_init"] = fields.pop("restarts")

    def double(document):
        documents.fields_of(document, "MarkovMixture")["n_init"] *= 2

    first = migrations.current_version()
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, rename, double])
    sm.save(samples["mixture"], path)
    n_init, document = samples["mixture"].n_init, documents.read(path)
    assert sm.load(path).n_init == n_init

    documents.write(path, document, first + 1)
    assert sm.load(path).n_init == 2 * n_init

    fields = documents.fields_of(document, "MarkovMixture")
    fields["restarts"] = fields.pop("n_init")
    documents.write(path, document, first)
    assert sm.load(path).n_init == 2 * n_init
