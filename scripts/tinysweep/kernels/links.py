"""A chain as its kernels see it, in any language: where each link's results go, and its macros."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from tinysweep.core.problem import Chain, Link, Operand
from tinysweep.kernels.family import ELEMENT_TYPES, Declined, Defines, epilogue_defines

FRONT = -1  # the source of a link that reads the input of the pointwise links
FEWEST_PIXELS = 4  # below this, reading the weights is all that counts


@dataclass(frozen=True)
class Links:
    chain: Chain

    @cached_property
    def depthwise(self) -> list[Link]:
        return [link for link in self.chain.links if link.depthwise]

    @cached_property
    def pointwise(self) -> list[Link]:
        return [link for link in self.chain.links if not link.depthwise]

    @property
    def pixels(self) -> int:
        return prod(self.chain.size)

    def source(self, link: Link) -> int:
        makers = (place for place, each in enumerate(self.chain.links) if each.out == link.input and not each.depthwise)
        return next(makers, FRONT)

    def is_read(self, link: Link) -> bool:
        return any(each.input == link.out for each in self.chain.links)

    def is_stored(self, link: Link) -> bool:
        """An internal that an epilogue reads waits in scratch."""
        return link.out.buffer >= 0 or any(link.out in each.extras for each in self.chain.links)

    def require_even_pixels(self) -> None:
        height, width = self.chain.size
        operands = (each for link in self.pointwise for each in (link.input, link.out, *link.extras))
        if height > 1 and any(each.strides[2] != width * each.strides[3] for each in operands):
            raise Declined("an operand's pixels are not evenly spaced")
        if self.pixels < FEWEST_PIXELS:
            raise Declined(f"it has fewer than {FEWEST_PIXELS} pixels or rows")

    def extent(self, operand: Operand, channels: int) -> int:
        sizes = (self.chain.batch, channels, *self.chain.size)
        return 1 + operand.offset + sum((size - 1) * step for size, step in zip(sizes, operand.strides, strict=True))

    @cached_property
    def _kept(self) -> list[Link]:
        return [link for link in self.chain.links if link.out.buffer < 0 and self.is_stored(link)]

    @property
    def scratch(self) -> tuple[int, ...]:
        """For the internals that are stored. They come first among a program's scratch."""
        return tuple(4 * self.extent(link.out, link.channels) for link in self._kept)

    def defines(self, buffers: int) -> Defines:
        """An operand is `type, argument, offset, strides...`. One that never reaches memory has argument 0."""
        arguments = {link.out.buffer: number for number, link in enumerate(self._kept, buffers)}

        def operand(each: Operand) -> str:
            argument = arguments.get(each.buffer, max(each.buffer, 0))
            return ", ".join(map(str, (ELEMENT_TYPES[each.dtype], argument, each.offset, *each.strides)))

        chain = self.chain
        defines: Defines = {"BATCH": chain.batch, "HEIGHT": chain.size[0], "WIDTH": chain.size[1]}
        defines |= {"DEPTHWISE_LINKS": len(self.depthwise), "POINTWISE_LINKS": len(self.pointwise)}
        defines["LINKS(X)"] = " ".join(f"X({place})" for place in range(len(chain.links)))
        for n, link in enumerate(chain.links):
            roles = self.source(link), int(self.is_read(link)), int(self.is_stored(link))
            defines |= {
                f"LINK_{n}": ", ".join(map(str, (link.channels, link.depth, *link.window, *link.padding, *roles))),
                **{f"{name}_{n}": operand(getattr(link, name.lower())) for name in ("INPUT", "WEIGHT", "OUT")},
                f"EXTRAS_{n}(X)": " ".join(f"X(e{i}, {operand(each)})" for i, each in enumerate(link.extras)),
                f"EPILOGUE_{n}": epilogue_defines(link)["EPILOGUE"],
            }
        return defines
