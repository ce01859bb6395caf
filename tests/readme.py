"""The examples of the README's first screen, each of which prints "hello"."""

import re

from support import ROOT


def example(language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[1]


def python_example(url):
    """Servers in tests take a free port in place of the standard one."""
    source = example("python")
    assert "kmip://127.0.0.1:5696" in source
    return source.replace("kmip://127.0.0.1:5696", url)
