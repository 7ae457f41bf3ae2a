"""Fit both clusterers at once, and print where the library is, its cache and the labels."""

import json
from concurrent.futures import ThreadPoolExecutor

import sessionmix as sm
from sessionmix.markov.grams import fill_slots


def main():
    sessions = [["home", "shop", "cart"]] * 4 + [["home", "blog", "post"]] * 2
    models = [cls(2, random_state=0) for cls in (sm.MarkovMixture, sm.MultiModalBisectingKMeans)]
    with ThreadPoolExecutor(2) as pool:
        labels = list(pool.map(lambda model: model.fit_predict(sessions).tolist(), models))
    print(json.dumps({"home": sm.__file__, "cache": fill_slots.stats.cache_path, "labels": labels}))


if __name__ == "__main__":
    main()
