"""What a Plotly or Vega chart shows: its specification, with a sample of each long list."""

import base64
import json
import struct
from collections.abc import Mapping
from typing import Any

from truffle_magic.core.result import MimeBundle
from truffle_magic.core.text import clip

_LOOKS = {"template", "hovertemplate", "config", "$schema", "domain", "anchor", "legendgroup"}
_SAMPLE = 12
_TYPED_ARRAYS = dict(zip("i1 u1 i2 u2 i4 u4 f4 f8".split(), "bBhHiIfd", strict=True))  # noqa: SIM905
_ALTAIR_CALL = "})({"  # Its HTML ends by calling a function with the specification.


def described(bundle: MimeBundle, html: str) -> str:
    """Empty if it is no chart."""
    for kind, spec in bundle.items():
        if kind.startswith("application/vnd.plotly."):
            return _worded("Plotly", spec)
        if kind.startswith("application/vnd.vega"):
            return _worded("Vega", json.loads(spec) if isinstance(spec, str) else spec)
    if "vegaEmbed" in html and (call := html.find(_ALTAIR_CALL)) >= 0:
        return _worded("Vega", json.JSONDecoder().raw_decode(html, call + len(_ALTAIR_CALL) - 1)[0])
    return ""


def _worded(library: str, spec: Mapping[str, Any]) -> str:
    return f"[A {library} chart] {json.dumps(_sampled(spec), ensure_ascii=False, default=str)}"


def _sampled(value: Any, depth: int = 0) -> Any:
    if isinstance(value, Mapping):
        if "bdata" in value and (code := _TYPED_ARRAYS.get(value.get("dtype", ""))):
            data = base64.b64decode(value["bdata"])
            numbers = _sampled(struct.unpack(f"<{len(data) // struct.calcsize(code)}{code}", data))
            return {"shape": value["shape"], "values": numbers} if "shape" in value else numbers
        # Deeper down, such a name may be a column of the data.
        kept = {key: item for key, item in value.items() if depth > 2 or key not in _LOOKS}
        return {key: _sampled(item, depth + 1) for key, item in kept.items()}
    if isinstance(value, list | tuple):
        sample = [_sampled(item, depth + 1) for item in value[:_SAMPLE]]
        if len(value) <= _SAMPLE:
            return sample
        numbers = [n for n in value if isinstance(n, int | float) and n == n]
        extent = f", from {min(numbers):.6g} to {max(numbers):.6g}" if numbers else ""
        return [*sample, f"… {len(value):,} in all{extent}"]
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return clip(value, 200) if isinstance(value, str) else value
