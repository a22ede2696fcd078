"""Make crosses.png, the manual's picture, from the demo's report.

Run `deepcross demo`, then `python docs/images/crosses.py [REPORT.html]`. It needs chromium.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

# The section alone, with the two pairs that fit beside its map.
STYLE = """
section:not(#crosses), #crosses > .note, #crosses .pair:nth-of-type(n + 3) { display: none }
#crosses { padding: 20px; margin: 20px -20px }
#crosses h2 { margin-top: 0 }
"""
report = Path(sys.argv[1] if len(sys.argv) > 1 else "deepcross-demo/report.html")
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1100, "height": 800})
    page.goto(report.resolve().as_uri())
    page.add_style_tag(content=STYLE)
    page.locator("#crosses").screenshot(path=Path(__file__).with_name("crosses.png"))
