"""The stored description of a network, from which it and its inputs can be rebuilt."""

from dataclasses import dataclass

from shelfcast.models.lookback import LookBackWindow
from shelfcast.models.networks.context_features import ContextFeatures


@dataclass(frozen=True)
class NetworkConfig:
    """The architecture of a network, and the definition of its inputs."""

    model_name: str
    layer_widths: tuple[int, ...]
    kernel_size: int
    dropout: float
    look_back: LookBackWindow
    context: ContextFeatures
    channel_names: tuple[str, ...]  # The series, if each is a channel of a shared window.

    @property
    def input_size(self) -> int:
        """The number of inputs in each period of a window."""
        return len(self.channel_names) or self.look_back.input_size
