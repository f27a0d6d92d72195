"""Bind the calling thread, and all that it starts, to the sandbox's rules.

loopd calls this before it starts a command, and a fork of the launcher before it runs a job. So it needs no library.
Landlock limits files. A seccomp filter hands network calls to loopd, since Landlock knows neither hosts nor UDP.
"""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterable
from typing import Any

# By machine: its number in seccomp's data, and the numbers of its system calls.
MACHINES = {
    "x86_64": (0xC000003E, {
        "seccomp": 317, "io_uring_setup": 425, "truncate": 76,
        "connect": 42, "bind": 49, "sendto": 44, "sendmsg": 46, "sendmmsg": 307,
        "execve": 59, "openat": 257, "mkdirat": 258, "unlinkat": 263, "renameat": 264, "renameat2": 316,
        "open": 2, "creat": 85, "mkdir": 83, "unlink": 87, "rename": 82,
    }),
    "aarch64": (0xC00000B7, {
        "seccomp": 277, "io_uring_setup": 425, "truncate": 45,
        "connect": 203, "bind": 200, "sendto": 206, "sendmsg": 211, "sendmmsg": 269,
        "execve": 221, "openat": 56, "mkdirat": 34, "unlinkat": 35, "renameat": 38, "renameat2": 276,
    }),
}  # fmt: skip

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_RIGHTS_BY_VERSION = {1: (1 << 13) - 1, 2: (1 << 14) - 1, 3: (1 << 15) - 1}
_NO_NEW_PRIVILEGES = 38
# What root keeps: owning files, signals, changing user and low ports. With more, it could read loopd's environment.
_CAPABILITIES = 0b100_1111_1011

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_KEEP_SPECULATION, _NEW_LISTENER, _WAIT_KILLABLE = 4, 8, 32

_libc = ctypes.CDLL(None, use_errno=True)


def landlock_version() -> int:
    return _call(_libc.syscall, _CREATE_RULESET, 0, 0, 1)


def confine(rules: dict[str, Any]) -> int | None:
    """Apply the rules. If they list calls to ask about, give the descriptor on which the questions arrive."""
    _call(_libc.prctl, _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    version = landlock_version()
    if rules["enforced"]:
        _limit_files(rules, _RIGHTS_BY_VERSION[min(version, 3)])
        _drop_capabilities()
    refused = {"truncate": errno.EACCES} if version < 3 else {}  # Landlock learnt of it in Linux 6.2
    if rules["asked"]:
        refused["io_uring_setup"] = errno.ENOSYS  # it connects without the calls that are asked about
    return _filter_calls(rules["asked"], refused) if refused else None


def _limit_files(rules: dict[str, Any], everything: int) -> None:
    rights = {"writable": everything, "readable": _EXECUTE | _READ_FILE | _READ_DIR, "listable": _READ_DIR}
    ruleset = _call(_libc.syscall, _CREATE_RULESET, struct.pack("Q", everything), 8, 0)
    try:
        for kind, allowed in rights.items():
            for path in rules[kind]:
                _allow(ruleset, path, allowed)
        _call(_libc.syscall, _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        place = os.open(path, os.O_PATH)
    except OSError:  # only what exists can be allowed
        return
    try:
        if not stat.S_ISDIR(os.fstat(place).st_mode):
            rights &= _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
        if rights:
            _call(_libc.syscall, _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
    finally:
        os.close(place)


def _drop_capabilities() -> None:
    header, sets = struct.pack("Ii", 0x20080522, 0), (ctypes.c_uint32 * 6)()
    _call(_libc.capget, header, sets)
    if any(sets):
        _call(_libc.capset, header, struct.pack("6I", *(each & _CAPABILITIES for each in sets[:3]), 0, 0, 0))


def _filter_calls(asked: Iterable[str], refused: dict[str, int]) -> int | None:
    machine, numbers = MACHINES[os.uname().machine]
    unknown = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)  # another instruction set numbers its calls differently
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine), unknown]
    steps += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 1 << 30), unknown]
    answers = {name: _ASK for name in asked if name in numbers} | {name: _FAIL | why for name, why in refused.items()}
    for name, answer in answers.items():
        if name == "sendto":  # with an address of no length it is a plain send
            steps += [(_IF_EQUAL, 0, 4, numbers[name]), (_LOAD, 0, 0, 56), (_IF_EQUAL, 0, 1, 0)]
            steps += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, answer)]
        else:
            steps += [(_IF_EQUAL, 0, 1, numbers[name]), (_RETURN, 0, 0, answer)]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))

    def install(flags: int) -> int:
        return _call(_libc.syscall, numbers["seccomp"], 1, _KEEP_SPECULATION | flags, program)

    if not asked:
        install(0)
        return None
    try:
        return install(_NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:  # before Linux 5.19
        return install(_NEW_LISTENER)


def _call(function: Any, *arguments: object) -> int:
    result: int = function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
