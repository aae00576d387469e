"""What tinygrad's image kernels need: their padded outputs, and which of their arguments are images."""

from tinygrad.dtype import Invalid
from tinygrad.helpers import is_image_shape
from tinygrad.uop.ops import AddrSpace, Ops, PatternMatcher, UOp, UPat

from tinysweep.core.program import Image

# The padding of an image's rows is scheduled as a store of Invalid, which means no store at all.
pm_skip_padding = PatternMatcher(
    [
        (
            UPat(Ops.INDEX, name="to").store(UPat.var("gate").where(UPat.var("value"), UPat(Ops.CONST, arg=Invalid))),
            lambda to, gate, value: to.replace(src=(to.src[0], to.src[1].valid(gate))).store(value),
        )
    ]
)


def signature(program: UOp) -> tuple[tuple[int, ...], tuple[Image, ...]]:
    """A Launch's `args` and `images`. A buffer that is used both ways is passed twice."""
    uops = program.src[1].src
    parameters = [uop for uop in uops if uop.op is Ops.PARAM and uop.addrspace != AddrSpace.ALU]
    stored = {uop.src[0].src[0] for uop in uops if uop.op is Ops.STORE and uop.src[0].src}
    images = tuple(
        Image(
            arg=place,
            height=int(uop.shape[0]),
            width=int(uop.shape[1]),
            dtype="float16" if uop.dtype.itemsize == 2 else "float32",
            written=uop in stored,
        )
        for place, uop in enumerate(parameters)
        if is_image_shape(uop._shape)
    )
    return tuple(uop.arg.slot for uop in parameters) if images else program.arg.globals, images
