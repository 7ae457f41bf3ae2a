"""Write the current format version's sample files: python -m tests.storage.write_samples"""

import argparse
import json
import shutil

import sessionmix as sm
from sessionmix.io.storage.migrations import current_version
from tests.storage.samples import HERE, describe_format, fitted_samples, outputs_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--unreleased", action="store_true", help="replace a version that no release has written"
    )
    folder = HERE / f"v{current_version()}"
    if not parser.parse_args().unreleased and folder.exists():
        parser.error(f"{folder} exists. A change needs a new version: see storage/migrations.py.")
    samples = fitted_samples()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, model in samples.items():
        sm.save(model, folder / f"{name}.smix")
        outputs = {key: value.tolist() for key, value in outputs_of(name, model).items()}
        (folder / f"{name}.json").write_text(json.dumps(outputs) + "\n")
    (folder / "format.json").write_text(json.dumps(describe_format(), indent=1) + "\n")


if __name__ == "__main__":
    main()
