"""Tools for those who work on KMIP itself."""

import json
from typing import Any

from keyrail import _core
from keyrail._handle import Buffer, Option, encoded


def ttlv_convert(message: Buffer | str, format: str, **options: Option) -> bytes:
    """Rewrite a KMIP message, whose encoding is detected, as binary, json or xml."""
    return _core.ttlv_convert(encoded(message), format, options)


def load_run(url: str, request: Buffer | str, **options: Option) -> dict[str, Any]:
    """Send ``request`` to a server in a closed loop, and return the rate, errors and percentiles of latency."""
    report: dict[str, Any] = json.loads(_core.load_run(url, encoded(request), options))
    return report
