"""The examples of the manual's pages on the three languages."""

import re
import sys

import pytest
from support import BUILD, LUA, ROOT, execute


def examples(language, *pages):
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in (language, *pages))
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    return pytest.mark.parametrize("source", found, ids=range(len(found)))


@examples("python", "algorithms", "covercrypt", "key-files", "native")
def test_python(source, tmp_path):
    execute(sys.executable, "-c", source, cwd=tmp_path)


@examples("lua")
def test_lua(source):
    execute(LUA, "-e", source)


@examples("c")
def test_c(source, tmp_path):
    flags = ["-Wall", "-Werror", f"-I{ROOT}/core/include", f"-L{BUILD}/core", "-lkeyrail"]
    execute("cc", "-xc", "-", *flags, input=source.encode(), cwd=tmp_path)
    execute(tmp_path / "a.out", env={"LD_LIBRARY_PATH": BUILD / "core"})
