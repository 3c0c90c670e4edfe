"""The base of every configuration table, and the field types that they share."""

import os
import re
import ssl
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from adapter.core.errors import UsageError, suggest
from adapter.core.times import parse_duration


class Section(BaseModel):
    """A table of the configuration: immutable, and strict about its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any, info: ValidationInfo) -> Any:
        if isinstance(table, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            top_level = (info.context or {}).get("top_level", ())
            if unknown := [_unknown_key(str(key), known, top_level) for key in table if key not in known]:
                raise ValueError(" and ".join(unknown))
        return table


def _unknown_key(key: str, known: Sequence[str], top_level: Collection[str]) -> str:
    if key in top_level:  # TOML puts a line that is added at the end of a file into its last table
        return f"unknown key {key!r}; the top-level key of that name goes above the first [table]"
    return f"unknown key {key!r}{suggest(key, known)}"


SectionT = TypeVar("SectionT", bound=Section)

_CAUSES = {
    "missing": "is required",
    "union_tag_invalid": "{discriminator} must be one of {expected_tags}",
    "path_type": "write a path, in quotes",
    **dict.fromkeys(("model_type", "dict_type"), "must be a table"),
    **dict.fromkeys(("tuple_type", "frozen_set_type"), "must be a list, in [square brackets]"),
}
"""Error messages in TOML's terms, for the mistakes that pydantic describes in Python's."""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:  # tomllib's own error, or a number with thousands of digits
        raise UsageError(f"{path}: not valid TOML: {error}") from error
    except RecursionError:
        raise UsageError(f"{path}: its lists or tables are nested too deeply") from None


def parse_section(model: type[SectionT], table: object, file: Path, top_level: Collection[str] = ()) -> SectionT:
    """Validate a table read from `file`; each mistake becomes a line with file, key and cause.

    A key of `top_level` that stands in an inner table is reported as misplaced.
    """
    try:
        return model.model_validate(table, context={"folder": file.absolute().parent, "top_level": top_level})
    except ValidationError as error:
        lines = []
        for mistake in error.errors():
            cause = _CAUSES.get(mistake["type"], "").format_map(mistake.get("ctx", {}))
            cause = cause or mistake["msg"].removeprefix("Value error, ")
            lines.append(": ".join(filter(None, [str(file), ".".join(map(str, mistake["loc"])), cause])))
        raise UsageError("\n".join(lines)) from None
    except RecursionError:
        raise UsageError(f"{file}: its lists or tables are nested too deeply") from None


def is_host(name: str) -> bool:
    """Whether the name is a valid host name. For others the resolver raises UnicodeError, which no link expects."""
    try:
        return bool(name.encode("idna")) and name.isprintable() and " " not in name
    except UnicodeError:
        return False


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    if not str(path).isprintable():
        raise ValueError(f"{str(path)!r} has a control character; write a path with / and not with \\")
    return Path((info.context or {}).get("folder", ""), path)


def _zone(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        advice = suggest(str(name), sorted(available_timezones())) or '; write one such as "Europe/Berlin"'
        raise ValueError(f"{name!r} is not a time zone{advice}") from None


def _address(text: object) -> tuple[str, int]:
    host, _, port = str(text).rpartition(":")
    if not is_host(host.strip("[]")) or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f'{text!r} is not an address; write one such as "127.0.0.1:2576"')
    return host.strip("[]"), int(port)


@dataclass(frozen=True)
class Secret:
    """A secret in a file or a systemd credential. It is read on use, so `status` needs no access to it."""

    location: Path | str

    @property
    def needs_systemd(self) -> bool:
        """Whether this is a systemd credential, in a process that has been given none."""
        return isinstance(self.location, str) and not os.environ.get("CREDENTIALS_DIRECTORY")

    @property
    def path(self) -> Path:
        if self.needs_systemd:
            raise UsageError(f"credential:{self.location} is only there under systemd, with LoadCredential=")
        if isinstance(self.location, str):
            return Path(os.environ["CREDENTIALS_DIRECTORY"], self.location)
        return self.location

    def read(self) -> str:
        try:
            text = self.path.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"{self.path}: {getattr(error, 'strerror', 'not UTF-8 text')}") from None
        if not text:
            raise UsageError(f"{self.path}: the file is empty")
        return text


def _secret(text: object, info: ValidationInfo) -> Secret:
    if not isinstance(text, str) or not re.fullmatch(r"credential:[\w.@-]+|(?!credential:).+", text):
        raise ValueError('write the path of a file, or "credential:NAME"')
    name = text.removeprefix("credential:")
    return Secret(name if name != text else _beside_file(Path(text), info))


Duration = Annotated[int, BeforeValidator(parse_duration)]
"""A duration, written as "15s" and held in milliseconds."""
Timeout = Annotated[Duration, Field(gt=0)]
SitePath = Annotated[Path, AfterValidator(_beside_file)]
SecretFile = Annotated[Secret, PlainValidator(_secret)]
Zone = Annotated[ZoneInfo, PlainValidator(_zone)]
Address = Annotated[tuple[str, int], PlainValidator(_address)]


class Tls(Section):
    """TLS settings. A client always verifies its server; a server with `ca_file` demands client certificates."""

    ca_file: SitePath | None = None
    cert_file: SecretFile | None = None
    key_file: SecretFile | None = None

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    def client_context(self) -> ssl.SSLContext:
        return self._context(ssl.Purpose.SERVER_AUTH)

    def server_context(self) -> ssl.SSLContext:
        if not self.cert_file:
            raise UsageError("tls: a listener needs cert_file")
        context = self._context(ssl.Purpose.CLIENT_AUTH)
        if self.ca_file:
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca_file)
        except OSError as error:
            raise UsageError(f"tls.ca_file: {self.ca_file}: {_why_unusable(error)}") from None
        try:
            if self.cert_file:
                key = self.key_file.path if self.key_file else None
                context.load_cert_chain(self.cert_file.path, key, password="")
        except OSError as error:
            raise UsageError(f"tls.cert_file and key_file cannot be loaded: {_why_unusable(error)}") from None
        return context


def _why_unusable(error: OSError) -> str:
    if not isinstance(error, ssl.SSLError):
        return str(error.strerror)
    if error.reason == "KEY_VALUES_MISMATCH":
        return "the key does not belong to the certificate"
    return "certificates and keys must be PEM, and a key must have no passphrase"
