class GraftError(Exception):
    """The base of all that this package raises."""


class InputError(GraftError):
    """A job, a file or an argument is wrong. The message gives the place and the cause."""


class AuthenticationError(GraftError):
    """The coordinator does not accept the token, or not for this."""


class UnreachableError(GraftError):
    """The coordinator cannot be reached. The call may be repeated."""


class JobFailedError(GraftError):
    """A job failed or was cancelled."""
