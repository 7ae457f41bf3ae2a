"""Draw report.png: the opening and the map of a report on the msnbc.com sessions.

    python docs/images/draw_report.py msnbc990928.seq.gz

The data are from the UCI Machine Learning Repository, given by David Heckerman. This needs the
[test] extra, and chromium on PATH.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import sessionmix as sm

SCALE, MARGIN = 1.25, 32
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

report = sm.analyze(sys.argv[1], n_clusters=5, title="msnbc.com, 28 September 1999")
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
    page = browser.new_page(viewport={"width": 930, "height": 1000}, device_scale_factor=SCALE)
    page.set_content(report.to_html())
    parts = [Image.open(io.BytesIO(page.locator(s).screenshot())) for s in ("header", "#maps")]
    browser.close()

width, height = parts[0].width + 2 * MARGIN, max(part.height for part in parts) + 2 * MARGIN
picture = Image.new("RGB", (2 * width, height), "white")
for column, part in enumerate(parts):
    picture.paste(part, (column * width + MARGIN, MARGIN))
picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(
    Path(__file__).with_name("report.png"), optimize=True
)
