"""Choose K, cluster, validate and map, with no extra installed.

Pass a file with one session a line, or nothing for generated sessions.
"""

import sys

from sklearn.pipeline import make_pipeline

import sessionmix as sm

if len(sys.argv) > 1:
    sessions = sm.read_sequences(sys.argv[1])
else:
    sessions, _ = sm.datasets.make_markov_sessions(random_state=0)

model = sm.HeldOutKSelector(sm.MarkovMixture(random_state=0)).fit(sessions).best_estimator_
validator = sm.ChiSquareClusterValidator(model, random_state=0)
correspondence = sm.CorrespondenceAnalysis()
make_pipeline(validator, correspondence).fit(sessions)

print(f"{sessions}: {model.n_components} clusters, verdict {validator.verdict_!r}")
print(validator.explanation_)
for cluster, (x, y) in enumerate(correspondence.row_coordinates_):
    size = validator.cluster_sizes_[cluster]
    print(f"cluster {cluster}: {size:,.0f} sessions, on the map at ({x:+.2f}, {y:+.2f})")
