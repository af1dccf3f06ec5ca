"""The cloud storage behind stages, as PUT meets it. Snowflake's own Python connector decrypts what arrives."""

import base64
import hashlib
import io
import json
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from . import stages
from .catalog import Stage
from .lexer import Reader
from .session import Session

PREFIXES = {"S3": "x-amz-meta-", "AZURE": "x-ms-meta-", "GCS": "x-goog-meta-"}


class Storage:
    def __init__(self, host: str) -> None:
        self.host, self.secret = host, secrets.token_hex(16)
        # By folder: the stage, its cloud and its key.
        self.folders: dict[str, tuple[Stage, str, str]] = {}

    def begin(self, session: Session, statement: str, cloud: str) -> dict[str, Any]:
        """The answer to a PUT, which says only where the file goes."""
        reader = Reader(statement)
        reader.expect("PUT")
        reader.string()
        stage = stages.read_stage(session, reader, "WRITE")
        stages.read_options(reader, dict.fromkeys(("AUTO_COMPRESS", "SOURCE_COMPRESSION", "OVERWRITE")))
        reader.end()
        folder, key = secrets.token_hex(8), base64.b64encode(secrets.token_bytes(32)).decode()
        self.folders[folder] = (stage, cloud, key)
        credentials = {
            "S3": {"AWS_KEY_ID": "stand-in", "AWS_SECRET_KEY": "stand-in", "AWS_TOKEN": self.secret},
            "AZURE": {"AZURE_SAS_TOKEN": f"?sig={self.secret}"},
            "GCS": {"GCS_ACCESS_TOKEN": self.secret},
        }
        place = {"locationType": cloud, "location": f"bucket/{folder}/", "region": "ap-northeast-1"}
        return {
            "command": "UPLOAD",
            "stageInfo": {**place, "endPoint": self.host, "storageAccount": "account", "creds": credentials[cloud]},
            "encryptionMaterial": {"queryStageMasterKey": key, "queryId": folder, "smkId": 7},
        }

    def receive(self, path: str, headers: Mapping[str, str], body: bytes) -> int:
        """Gives the HTTP status."""
        from snowflake.connector.constants import EncryptionMetadata
        from snowflake.connector.encryption_util import SnowflakeEncryptionUtil
        from snowflake.connector.storage_client import SnowflakeFileEncryptionMaterial

        folder, name = unquote(urlsplit(path).path).split("/")[-2:]
        if folder not in self.folders or self.secret not in path + "".join(headers.values()):
            return 403
        stage, cloud, key = self.folders[folder]
        meta = {header.lower().removeprefix(PREFIXES[cloud]): value for header, value in headers.items()}
        if cloud == "S3":
            envelope = EncryptionMetadata(meta["x-amz-key"], meta["x-amz-iv"], meta["x-amz-matdesc"])
        else:
            data = json.loads(meta["encryptiondata"])
            envelope = EncryptionMetadata(
                data["WrappedContentKey"]["EncryptedKey"], data["ContentEncryptionIV"], meta["matdesc"]
            )
        plain, material = io.BytesIO(), SnowflakeFileEncryptionMaterial(key, folder, 7)
        SnowflakeEncryptionUtil.decrypt_stream(envelope, material, io.BytesIO(body), plain)
        digest = base64.b64encode(hashlib.sha256(plain.getvalue()).digest()).decode()
        if digest != meta["sfcdigest" if cloud == "AZURE" else "sfc-digest"]:
            return 400
        stage.files[name] = plain.getvalue()
        return 200
