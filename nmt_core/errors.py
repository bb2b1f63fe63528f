"""The exception for invalid input."""


class UserError(Exception):
    """An error that the user can correct. The message names the invalid value and the remedy."""


def raise_user_error_if(condition: object, message: str) -> None:
    if condition:
        raise UserError(message)
