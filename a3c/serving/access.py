"""Who may call: the address, TLS and the token."""

import codecs
import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from a3c.errors import UsageError

File = str | os.PathLike[str]
LONGEST_TOKEN = 4096  # gRPC refuses metadata of 8 KiB


@dataclass(frozen=True)
class Access:
    ip: str
    port: int
    key_and_certificate: tuple[bytes, bytes] | None = field(repr=False)
    token: str | None = field(repr=False)

    def address(self, port: int) -> str:
        return f"[{self.ip}]:{port}" if ":" in self.ip else f"{self.ip}:{port}"


def checked(
    host: str, port: int, tls_cert: File | None, tls_key: File | None, token_file: File | None
) -> Access:
    """Refuse what is unsafe or cannot work, before a policy is loaded."""
    if not 0 <= port <= 65535:
        raise UsageError(f"--port must be 0 to 65535, not {port}.")
    if bool(tls_cert) != bool(tls_key):
        raise UsageError("TLS needs both --tls-cert and --tls-key.")
    family, ip = _resolved(host)
    if not is_loopback(ip) and not (tls_cert and token_file):
        raise UsageError(
            f"{host} is not a loopback address, so it needs TLS and a token: "
            "give --tls-cert, --tls-key and --token-file."
        )
    pair = _key_and_certificate(tls_key, tls_cert) if tls_key and tls_cert else None
    access = Access(ip, port, pair, None if token_file is None else read_token(token_file))
    with socket.socket(family) as trial:  # gRPC would not say why
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((ip, port))
        except OSError as error:
            where = access.address(port)
            raise UsageError(f"Cannot listen on {where}: {error.strerror}.") from None
    return access


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def read_token(path: File) -> str:
    """Editors add a line's end or a byte order mark, and PowerShell writes UTF-16."""
    data = read_file(path, "token")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return valid_token(data.decode("utf-16" if wide else "utf-8-sig", "replace"), f" in {path}")


def valid_token(text: str, where: str = "") -> str:
    token = text.strip()
    if not (0 < len(token) <= LONGEST_TOKEN and token.isascii() and token.isprintable()):
        raise UsageError(
            f"The token{where} must be one line of 1 to {LONGEST_TOKEN:,} ASCII characters."
        )
    return token


def read_file(path: File, what: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the {what} file {path}: {error.strerror}.") from None


def _resolved(host: str) -> tuple[socket.AddressFamily, str]:
    """Pick one address, IPv4 first. Given a name, gRPC is content if any of its own is free."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        raise UsageError(f"--host {host!r} is neither an address nor a known name.") from None
    family, *_, address = min(found, key=lambda entry: entry[0])
    return family, str(address[0])


def _key_and_certificate(key: File, certificate: File) -> tuple[bytes, bytes]:
    def refuse_password() -> str:
        raise UsageError(f"The key in {key} is encrypted; give one with no passphrase.")

    pair = read_file(key, "key"), read_file(certificate, "certificate")
    paths = os.path.expanduser(certificate), os.path.expanduser(key)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*paths, password=refuse_password)
    except ssl.SSLError:
        raise UsageError(
            f"{certificate} and {key} are not a PEM certificate and its private key."
        ) from None
    return pair
