"""A real Kubernetes control plane on loopback, with simulated Ascend nodes."""

from piton_sandbox.api import Api, ApiError
from piton_sandbox.errors import SandboxError
from piton_sandbox.operator_process import Operator
from piton_sandbox.sandbox import Sandbox
from piton_sandbox.timing import Timing

__all__ = ["Api", "ApiError", "Operator", "Sandbox", "SandboxError", "Timing"]
