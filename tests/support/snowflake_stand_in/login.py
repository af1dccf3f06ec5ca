"""Checks credentials and opens sessions."""

import base64
import hashlib
import re
import secrets
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_der_public_key

from .account import Account
from .catalog import User
from .errors import SqlError
from .lexer import parse_name
from .session import Session

NAMED = ("roleName", "warehouse", "databaseName", "schemaName")


def is_signed_by(user: User, account_name: str, token: str) -> bool:
    # developer-guide/sql-api/authenticating
    try:
        der = base64.b64decode(re.sub(r"-----.*?-----|\s", "", user.public_key or ""))
        key = load_der_public_key(der)
        if not isinstance(key, RSAPublicKey):
            return False
        subject = f"{account_name.partition('.')[0]}.{user.name}".upper()
        issuer = f"{subject}.SHA256:{base64.b64encode(hashlib.sha256(der).digest()).decode()}"
        jwt.decode(token, key, ["RS256"], {"require": ["exp", "iat", "iss", "sub"]}, issuer=issuer, subject=subject)
    except (ValueError, jwt.InvalidTokenError):
        return False
    return True


class Logins:
    def __init__(self, account: Account) -> None:
        self.account = account
        # For each sign-in by browser that has begun: its token, and the login name and proof key that go with it.
        self.pending: dict[str, tuple[str, str]] = {}
        # The users of the tokens that spare a prompt, and of OAuth's codes and refresh tokens.
        self.remembered: dict[str, User] = {}

    def begin_in_browser(self, login_name: str) -> tuple[str, str]:
        token, proof = secrets.token_hex(16), secrets.token_hex(16)
        self.pending[token] = (login_name.upper(), proof)
        return token, proof

    def authenticate(self, data: dict[str, Any]) -> User:
        name, token = data.get("LOGIN_NAME", "").upper(), data.get("TOKEN", "")
        user = next((user for user in self.account.users.values() if user.name.upper() == name), None)
        match data.get("AUTHENTICATOR", "SNOWFLAKE").upper():
            case "SNOWFLAKE":
                # user-guide/programmatic-access-tokens: a token serves as the password.
                if user and data.get("PASSWORD") and data["PASSWORD"] in (user.password, *user.tokens):
                    self.need_second_factor(user, data)
                    return user
            case "ID_TOKEN":
                if user and self.remembered.get(token) is user:
                    return user
                raise SqlError("390195", "The provided ID Token is invalid.")
            case "OAUTH" | "PROGRAMMATIC_ACCESS_TOKEN" | "WORKLOAD_IDENTITY":
                for holder in self.account.users.values():
                    if token in holder.tokens and (holder is user or not name):
                        return holder
                raise SqlError("390303", "Invalid OAuth access token.")
            case "SNOWFLAKE_JWT":
                if user and is_signed_by(user, data.get("ACCOUNT_NAME", ""), token):
                    return user
                raise SqlError("390144", "JWT token is invalid.")
            case "EXTERNALBROWSER":
                if user and self.pending.pop(token, None) == (name, data.get("PROOF_KEY")):
                    return user
        raise SqlError("390100", "Incorrect username or password was specified.")

    def need_second_factor(self, user: User, data: dict[str, Any]) -> None:
        # user-guide/security-mfa: a cached token stands for the second factor.
        if user.passcodes is None or self.remembered.get(data.get("TOKEN", "")) is user:
            return
        if data.get("PASSCODE") not in user.passcodes:
            raise SqlError("394508", "Failed to authenticate: MFA with TOTP is required.")
        user.passcodes.remove(data["PASSCODE"])

    def remember(self, user: User) -> str:
        token = secrets.token_hex(16)
        self.remembered[token] = user
        return token

    def exchange(self, form: dict[str, str]) -> dict[str, str] | None:
        """An OAuth server's answer, always for the user ADMIN. A code is the challenge that was given for it."""
        user, access = self.account.users["ADMIN"], secrets.token_hex(16)
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).decode()
        is_granted = {
            "client_credentials": True,
            "authorization_code": form.get("code") == proof.rstrip("="),
            "refresh_token": form.get("refresh_token") in self.remembered,
        }
        if not is_granted.get(form.get("grant_type", "")):
            return None
        user.tokens.add(access)
        return {"access_token": access, "refresh_token": self.remember(user)}

    def renew(self, master: str) -> dict[str, str]:
        if master not in self.account.open_sessions:
            raise SqlError("390114", "Authentication token has expired. The user must authenticate again.")
        token = secrets.token_hex(16)
        self.account.sessions[token] = self.account.open_sessions[master]
        return {"sessionToken": token, "masterToken": master}

    def open(self, data: dict[str, Any], parameters: dict[str, str]) -> dict[str, str]:
        """The tokens of a new session."""
        account, user = self.account, self.authenticate(data)
        asked = {key: parse_name(parameters[key])[0] for key in NAMED if parameters.get(key)}
        held = {role.name: role for role in account.catalog.held_by(user) if role.kind == "ROLE"}
        if "roleName" in asked and asked["roleName"] not in held:
            message = f"Role '{asked['roleName']}' specified in the connect string is not granted to this user."
            raise SqlError("390186", message)
        role = held.get(asked.get("roleName") or user.default_role or "", held["PUBLIC"])
        namespace = (asked["databaseName"], asked.get("schemaName", "PUBLIC")) if "databaseName" in asked else ()
        warehouse = asked.get("warehouse", user.default_warehouse)
        token, master = secrets.token_hex(16), secrets.token_hex(16)
        is_pinned = data.get("PASSWORD") in user.pinned_tokens
        # release-notes/bcr-bundles/2024_08/bcr-1692: secondary roles start as ALL.
        session = Session(
            account.catalog, account.store, role, user, not is_pinned, warehouse, namespace, is_pinned=is_pinned
        )
        account.sessions[token] = account.open_sessions[master] = session
        asking = {"mfaToken": "CLIENT_REQUEST_MFA_TOKEN", "idToken": "CLIENT_STORE_TEMPORARY_CREDENTIAL"}
        wanted = [name for name, parameter in asking.items() if data.get("SESSION_PARAMETERS", {}).get(parameter)]
        is_prompted = user.passcodes is not None or data.get("AUTHENTICATOR") == "EXTERNALBROWSER"
        return {"token": token, "masterToken": master, **{name: self.remember(user) for name in wanted if is_prompted}}
