"""Lets the manual read well in the repository and build as a site: the README is its first page, and the source
files that it links to are published beside it.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_LINK_TO_SOURCE = re.compile(r"\]\(((?:\.\./)*)\.\./((?:examples|tests)/[^)]+)\)")
_LINK_TO_ROOT_PAGE = re.compile(r"\]\(\.\./(CHANGELOG|CONTRIBUTING)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for page in files.documentation_pages():
        for _, path in _LINK_TO_SOURCE.findall(page.content_string):
            if not files.get_file_from_path(f"{path}.txt"):
                files.append(File.generated(config, f"{path}.txt", abs_src_path=str(ROOT / path)))
        page.content_string = _LINK_TO_SOURCE.sub(r"](\1\2.txt)", page.content_string)
        page.content_string = _LINK_TO_ROOT_PAGE.sub(r"](\1", page.content_string)
    for name, source in (("index.md", "README.md"), ("CHANGELOG.md",) * 2, ("CONTRIBUTING.md",) * 2):
        text = (ROOT / source).read_text().replace("](docs/", "](").replace("](README.md", "](index.md")
        files.append(File.generated(config, name, content=text))
    return files
