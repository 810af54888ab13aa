"""Read the shapes in PyTorch's snippet for reproducing a cuDNN failure. It is matched as text, and never run."""

import re

PHRASES = ("torch.randn([", "torch.nn.Conv")
_SIZES = r"\[(\d+(?:, ?\d+){0,4})\]"
_INPUT = re.compile(rf"torch\.randn\({_SIZES}, dtype=torch\.(\w+)")
_LAYER = re.compile(rf"torch\.nn\.Conv[23]d\(\d+, (\d+), kernel_size={_SIZES}, padding={_SIZES}, stride={_SIZES}")
_DTYPES = {"half": "fp16", "float16": "fp16", "bfloat16": "bf16", "float": "fp32", "float32": "fp32"}


class Snippet:
    def __init__(self) -> None:
        self.conv_shape: str | None = None
        self._input: tuple[str, ...] = ()

    def read(self, line: str) -> None:
        if data := _INPUT.search(line):
            self._input = data.groups()
        if self._input and not self.conv_shape and (layer := _LAYER.search(line)):
            shape, out, kernel, padding, stride = (re.sub(", ?", "x", s) for s in (self._input[0], *layer.groups()))
            dtype = f",dtype={_DTYPES[self._input[1]]}" if self._input[1] in _DTYPES else ""
            self.conv_shape = f"{shape},out={out},kernel={kernel},stride={stride},padding={padding}{dtype}"
