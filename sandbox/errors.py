"""The one error that the sandbox reports to its user."""


class SandboxError(Exception):
    """A rehearsal cannot go on. The message names the cause and the fix."""
