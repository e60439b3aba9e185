"""Errors that a user can act on. Shells print their message without a traceback."""


class GpExplorerError(Exception):
    """Bad input, or a request that cannot be met. The message names the cause."""


class SettingsError(GpExplorerError):
    """A setting is unknown, of the wrong type or out of range."""
