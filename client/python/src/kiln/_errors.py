"""Why a call failed."""

from collections.abc import Sequence

from kiln.v1.types_pb2 import Diagnostic


class Error(Exception):
    """A failure, after any retries and fallback."""

    def __init__(self, message: str, fault: str = "service", diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        #: The cause, by its name in kiln.proto: "request", "too-large", "crash", ...
        self.fault = fault
        #: What the compiler said about the module, if it got that far.
        self.diagnostics = tuple(diagnostics)


class CompileError(Error):
    """The module does not compile."""


class NotFoundError(Error):
    """No artifact has this key."""


class UnavailableError(Error):
    """No daemon could be reached, or none can do this now."""


class ArgumentError(Error, TypeError, ValueError):
    """A program was given wrong arguments: too many, or of a wrong type or shape."""


def call_failure(fault: str, message: str) -> Error:
    return (ArgumentError if fault == "request" else Error)(message, fault)


def failure(fault: str, message: str, diagnostics: Sequence[Diagnostic] = ()) -> Error:
    kinds = {"input": CompileError, "not-found": NotFoundError, "unavailable": UnavailableError}
    return kinds.get(fault, Error)(message, fault, diagnostics)
