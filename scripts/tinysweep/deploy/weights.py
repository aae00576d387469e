"""Writes a workload's weights file: its constants, its starting state, sample inputs, and the outputs for those.

The first page holds the format and an identity. Each array starts a page, since the file is mapped and used in place.
"""

import hashlib
from pathlib import Path

import numpy as np

from tinysweep.core.errors import UserError, trying_to
from tinysweep.core.files import replacing
from tinysweep.core.plan import ALIGNMENT, Recorded, WeightsIndex
from tinysweep.graph.ast import numpy_dtype
from tinysweep.graph.bounded import Array, magnitude
from tinysweep.graph.model import ModelFile
from tinysweep.graph.planning import signature_of
from tinysweep.measure.verify.outputs import ModelOutputs

FORMAT = b"tinysweep.weights 1\n"


def write_weights(path: Path, model_file: ModelFile, outputs: ModelOutputs) -> WeightsIndex:
    model, signature, identity = model_file.model, signature_of(model_file.model), hashlib.sha256()
    taken = {port.span.storage for port in signature.inputs}
    needed = (number for number in range(len(model.storages)) if number not in model.filled)
    known = dict(
        zip((view.span for view in model.outputs), zip(outputs.expected, outputs.strays, strict=True), strict=True)
    )
    digests: dict[int, str] = {}  # by offset
    changing = model.written | {port.span.storage for port in signature.inputs if port.span.size and not port.fixed}
    with replacing(path) as file:
        file.write(bytes(ALIGNMENT))

        def add(array: Array) -> int:
            start, data = file.tell(), np.ascontiguousarray(array).view(np.uint8).data
            file.writelines((data, bytes(-array.nbytes % ALIGNMENT)))
            identity.update(digest := hashlib.sha256(data).digest())
            digests[start] = digest.hex()[:32]
            return start

        offsets = {n: add(model_file.storage(n)) for n in needed if n in taken or model_file.has_data(n)}
        recorded = []
        for port in signature.outputs:
            if port.span not in known:  # a constant, or empty
                recorded.append(Recorded(offsets.get(port.span.storage, 0) + port.span.offset, 0, 0))
                continue
            expected, strays = known[port.span]
            with np.errstate(all="ignore"):
                stored = expected.values.astype(numpy_dtype(port.dtype))
                slack = np.abs(np.subtract(stored, expected.values, dtype=np.float32)) + expected.tolerance
            unbounded = int(np.isinf(np.asarray(expected.tolerance)).sum())
            recorded.append(Recorded(add(stored), float(magnitude(slack).max()), strays + unbounded))
        constants = {n: digests[offset] for n, offset in offsets.items() if n not in changing and signature.stretch}
        index = WeightsIndex(size=file.tell(), offsets=offsets, recorded=tuple(recorded), digests=constants)
        identity.update(index.model_dump_json().encode())
        file.seek(0)
        file.write(FORMAT + identity.hexdigest().encode())
    return index.model_copy(update={"identity": identity.hexdigest()})


def check_weights(path: Path, index: WeightsIndex) -> None:
    opening = FORMAT + index.identity.encode()
    with trying_to(f"read {path}"), path.open("rb") as file:
        found = file.read(len(opening))
    if not opening.startswith(found):
        raise UserError(f"{path} holds the weights of another model or export")
    if path.stat().st_size < index.size:
        raise UserError(f"{path} is truncated")
