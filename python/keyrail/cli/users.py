"""user, token and jwt: users, and their credentials for HTTP."""

import argparse

from keyrail.cli.arguments import Commands
from keyrail.cli.folder import AdminCommand


def for_user(command: AdminCommand) -> AdminCommand:
    command.add("name", "the user, who is made if there is none")
    return command.switch("--administrator", "make a new user an administrator")


def register(commands: Commands) -> None:
    users = commands.family("user", "manage users, who own keys")
    for_user(AdminCommand(users, "user.add", "add a user who has no credential yet"))
    AdminCommand(users, "user.list", "list users")
    change = AdminCommand(users, "user.set", "make or unmake an administrator").add("name", "the user")
    change.add("--administrator", "whether the user is one", action=argparse.BooleanOptionalAction, required=True)
    remove = AdminCommand(users, "user.remove", "remove a user for good", "Its keys stay. It asks first.")
    remove.add("name", "the user").ask(lambda args: f"Remove {args.name}? No later user will own the same keys.")

    tokens = commands.family("token", "manage bearer tokens for HTTP")
    add = for_user(AdminCommand(tokens, "token.add", "make a token", "It is shown only this once."))
    add.add("--label", "what it is for")
    add.add("--days", "how long it lasts (default: until revoked)", type=int)
    add.add("--seconds", "the same, for a short-lived one", type=int)
    AdminCommand(tokens, "token.list", "list tokens").add("name", "only this user's", nargs="?")
    AdminCommand(tokens, "token.revoke", "revoke a token").add("credential", "as `token list` shows it")

    jwts = commands.family("jwt", "admit the holders of JWTs")
    bind = for_user(AdminCommand(jwts, "jwt.bind", "let the JWTs of one subject act as a user"))
    bind.add("subject", "their sub claim").add("--issuer", "their iss claim (default: the setting jwt.issuer)")
