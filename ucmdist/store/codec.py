"""How chunks are compressed and checksummed."""

import math
from typing import Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, Crc32cCodec

COMPRESSORS = (BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec())
_BLOSC = Blosc("lz4", 5, Blosc.SHUFFLE)


def encode_chunk(array: "zarr.Array[Any]", rows: NDArray[Any]) -> tuple[bytes, bytes]:
    """What Zarr would write for a chunk's rows, without the copies that double its cost."""
    values = np.ascontiguousarray(rows, array.dtype.newbyteorder("<")).ravel()
    if beyond_edge := math.prod(array.chunks) - values.size:
        values = np.pad(values, (0, beyond_edge), constant_values=array.fill_value)
    packed = _BLOSC.encode(values)
    return packed, google_crc32c.value(packed).to_bytes(4, "little")
