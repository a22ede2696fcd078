"""The store on a Redis or Valkey stream, which several machines share."""

from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from deepcross.errors import DeepcrossError
from deepcross.serving.store.base import PAGE, SEQUENCE_BITS, TIMEOUT, Entry, Store, first_id
from deepcross.storage.stores import shown_name

_LOG, _KEY, _VALUE = "deepcross:log", "deepcross:key:", "deepcross:value:"
_FIND = """
local id = redis.call('GET', KEYS[2])
local entry = id and redis.call('XRANGE', KEYS[1], id, id)[1]
if entry then return entry[2][2] end
"""
_ADD = f"""
local id = redis.call('XADD', KEYS[1], '*', ARGV[1], ARGV[2])
if KEYS[2] ~= '{_KEY}' then redis.call('SET', KEYS[2], id, 'EX', ARGV[3]) end
"""


class RedisStore(Store):
    error_type = redis.RedisError

    def __init__(self, url: str, retention: int) -> None:
        super().__init__(shown_name(url), retention)
        try:
            self._client: Any = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT,
                retry=Retry(NoBackoff(), 0),  # A write that timed out may have been applied.
            )
        except ValueError:  # Its message may quote a part of the password.
            raise DeepcrossError(
                "The store's URL cannot be read.\nWrite it as redis://:PASSWORD@HOST:PORT/DB, "
                "with any /, ?, # or @ in the password percent-encoded."
            ) from None

    def warnings(self) -> list[str]:
        info = self._run("INFO")
        risks = {
            "if it is killed. Set 'appendonly yes'": not info.get("aof_enabled", True),
            "when it is full. Set 'maxmemory-policy noeviction'": bool(info.get("maxmemory"))
            and info.get("maxmemory_policy") != "noeviction",
        }
        return [f"{self.name} loses entries {when} there." for when, risk in risks.items() if risk]

    def append(self, kind: str, body: bytes, key: str = "") -> bytes | None:
        return self._run("EVAL", _FIND + _ADD, 2, _LOG, _KEY + key, kind, body, self.retention)

    def find(self, key: str) -> bytes | None:
        return self._run("EVAL", _FIND, 2, _LOG, _KEY + key)

    def page(self, after: int) -> list[Entry]:
        found = self._run("XRANGE", _LOG, _stream_id(after + 1), "+", "COUNT", PAGE)
        return [
            Entry(_entry_id(id), kind.decode(), body)
            for id, fields in found
            for kind, body in fields.items()
        ]

    def expire(self) -> None:
        self._run("XTRIM", _LOG, "MINID", _stream_id(first_id(self.retention)))

    def put(self, name: str, value: bytes) -> None:
        self._run("SET", _VALUE + name, value, "EX", self.retention)

    def get(self, name: str) -> bytes | None:
        return self._run("GET", _VALUE + name)

    def _run(self, *command: object) -> Any:
        with self.errors():
            return self._client.execute_command(*command)


def _stream_id(entry_id: int) -> str:
    return "{}-{}".format(*divmod(entry_id, 1 << SEQUENCE_BITS))


def _entry_id(stream_id: bytes) -> int:
    millisecond, sequence = map(int, stream_id.split(b"-"))
    return (millisecond << SEQUENCE_BITS) + sequence
