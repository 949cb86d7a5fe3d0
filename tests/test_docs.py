"""Runs the snippets of the README and the docs, each page from top to bottom, against a real server.

The fence's language says what happens. `python` blocks share a namespace for each page; `sh` blocks run in bash;
`json` must parse, and is priced if it is a request or a book; `csv` is a book with no bad row. Commands that no test
can run, such as `make serve`, go in a `console` block, and output in a `text` block.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from stopwise.books import read_csv, read_json
from tests.servers import environment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
DOCUMENTED_URL = "http://127.0.0.1:8000"
NOT_RUN = {"console", "text", "yaml", "toml", "mermaid", "math"}
STRICT_CURL = 'curl() { command curl --fail-with-body --silent --show-error --noproxy "*" "$@"; }\n'


def name(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


class Reader:
    """Does with each block what a reader would."""

    def __init__(self, server):
        self.server = server
        self.namespace = {"__name__": "__main__"}

    def python(self, code, place):
        exec(compile(code, place, "exec"), self.namespace)

    def sh(self, code, place):
        variables = environment() | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = ["bash", "-euo", "pipefail", "-c", STRICT_CURL + code]
        run = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert run.returncode == 0, f"{place}\n{run.stdout}\n{run.stderr}"

    bash = sh

    def json(self, code, place):
        data = json.loads(code)
        if isinstance(data, dict) and {"model", "contract"} <= data.keys():
            response = self.server.http.post("/v1/price", json=data)
            assert response.status_code == 200, f"{place}\n{response.text}"
        elif isinstance(data, dict) and "trades" in data:
            self._book(read_json(data), place)

    def csv(self, code, place):
        self._book(read_csv(code.encode()), place)

    def _book(self, rows, place):
        for row in rows:
            assert not row.errors, place
            self.json(row.request.model_dump_json(), place)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_snippet_runs(page, server, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    reader = Reader(server)
    for block in tokens(page):
        if block.type in ("fence", "code_block") and block.info not in NOT_RUN:
            place = f"{name(page)}, line {block.map[0] + 1}"
            assert block.info in ("python", "sh", "bash", "json", "csv"), f"{place}: give the block a known language"
            getattr(reader, block.info)(block.content.replace(DOCUMENTED_URL, server.url), place)


def links(page):
    """The file and the anchor of each link within the project."""
    inline = [child for token in tokens(page) for child in token.children or []]
    targets = [str(child.attrs.get("href") or child.attrs.get("src") or "") for child in inline]
    parts = [target.partition("#") for target in targets if target and "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    headings = [text.content for tag, text in pairwise(tokens(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {file for file, _ in links(index)} == {index}
