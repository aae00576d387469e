"""The kernels that the search's model is fitted on. None has the shape of one in search.yaml."""

from tinygrad import Tensor

from tinysweep.workloads.built import Inputs


def build() -> list[Tensor]:
    inputs = Inputs()

    def normal(*shape: int) -> Tensor:
        return inputs.normal(*shape)[0]

    def conv(image: tuple[int, ...], weight: tuple[int, ...], stride: int = 1, padding: int = 0) -> Tensor:
        return normal(1, *image).conv2d(normal(*weight), None, image[0] // weight[1], stride, padding=padding)

    return [
        normal(768, 512) @ normal(512, 1536),
        normal(192, 320) @ normal(320, 160),
        normal(128, 384) @ normal(512, 384).T,
        normal(12, 96, 32) @ normal(12, 32, 96),
        normal(1, 1536) @ normal(1536, 768),
        normal(1, 3072) @ normal(2048, 3072).T,
        normal(4, 1024) @ normal(1024, 1280),
        conv((192, 32, 32), (48, 192, 1, 1)),
        conv((48, 64, 64), (144, 48, 1, 1)).relu(),
        conv((384, 14, 14), (128, 384, 1, 1)).permute(0, 2, 3, 1).contiguous(),
        conv((64, 40, 40), (32, 64, 1, 1)).permute(0, 2, 3, 1).contiguous(),
        conv((96, 32, 32), (96, 1, 3, 3), padding=1),
        conv((48, 64, 64), (48, 1, 5, 5), padding=2),
        conv((128, 24, 24), (128, 1, 7, 7), padding=3),
        conv((144, 56, 56), (144, 1, 3, 3), stride=2, padding=1),
        conv((64, 28, 28), (64, 64, 3, 3), padding=1),
        conv((160, 28, 28), (256, 160, 3, 3), stride=2).permute(0, 2, 3, 1).contiguous(),
        conv((192, 24, 24), (192, 192, 3, 3), stride=2, padding=1).permute(0, 2, 3, 1).contiguous(),
        conv((96, 27, 27), (128, 96, 3, 3), stride=2).permute(0, 2, 3, 1).contiguous(),
        conv((48, 21, 21), (96, 48, 3, 3)).permute(0, 2, 3, 1).contiguous(),
        conv((128, 24, 24), (96, 128, 3, 3), stride=2, padding=1).permute(0, 2, 3, 1).contiguous(),
        conv((32, 19, 19), (64, 32, 3, 3), padding=1),
        conv((160, 24, 24), (192, 160, 1, 1)).permute(0, 2, 3, 1).contiguous(),
        conv((32, 48, 64), (32, 1, 7, 7), padding=3),
        conv((32, 64, 128), (32, 1, 3, 3), padding=1),
        normal(256, 512) @ normal(512, 512),
        normal(1, 2048) @ normal(1536, 2048).half().contiguous().realize().T,
        normal(384, 1536).log_softmax(),
        normal(1536, 512).layernorm(),
        normal(640, 1024).sum(0),
        (normal(6, 192, 48) @ normal(6, 192, 48).transpose(1, 2)).softmax() @ normal(6, 192, 32),
        (normal(96, 4096) + normal(96, 1)).gelu(),
    ]
