"""Send NumPy arrays to the fluorod daemon, receive its results and control it."""

from fluorod._control import Control
from fluorod._daemon import Daemon, process
from fluorod._errors import ControlError, DaemonWarning, DeliveryError
from fluorod._frame_merge import Gap
from fluorod._gpu_array import GpuArray
from fluorod._message import End, Frame, Rejection
from fluorod._receiver import Receiver
from fluorod._regulation import Regulation
from fluorod._sender import Sender

__all__ = [
    "Control",
    "ControlError",
    "Daemon",
    "DaemonWarning",
    "DeliveryError",
    "End",
    "Frame",
    "Gap",
    "GpuArray",
    "Receiver",
    "Regulation",
    "Rejection",
    "Sender",
    "process",
]
__version__ = "0.1.0"
