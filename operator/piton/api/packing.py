"""Keeps an object within what etcd stores, 1.5 MiB, by compressing its largest fields."""

import base64
import lzma
from collections.abc import Collection

from pydantic_core import from_json, to_json

from piton.api.base import Json

MOST_PLAIN_BYTES = 2**20
_MOST_UNPACKED_BYTES = 64 * 2**20
_KEY = "packed"
# A node's name can repeat megabytes apart, which is beyond gzip's window.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 8 * 2**20}]


def packed(whole: Json, bulky: Collection[str]) -> Json:
    if len(to_json(whole)) <= MOST_PLAIN_BYTES:
        return whole
    text = to_json({key: value for key, value in whole.items() if key in bulky})
    rest = {key: value for key, value in whole.items() if key not in bulky}
    return rest | {_KEY: base64.b64encode(lzma.compress(text, filters=_FILTERS)).decode()}


def unpacked(stored: Json) -> Json:
    if not stored.get(_KEY):
        return stored
    try:
        data = base64.b64decode(stored[_KEY])
        bulk = from_json(lzma.LZMADecompressor().decompress(data, _MOST_UNPACKED_BYTES))
        return {key: value for key, value in stored.items() if key != _KEY} | {**bulk}
    except (lzma.LZMAError, TypeError, ValueError) as error:
        raise ValueError(f"{_KEY} is not xz-compressed JSON in base64: {error}") from None
