"""The command `fluorod-client store`."""

import argparse
import re
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from fluorod._dicom import check_whole, read_dataset
from fluorod._source import naming_in_errors, optional_module
from fluorod._terminal import NUMBER, printable, say

"""reference: client-command store

`store` sends DICOM files to an archive or a workstation by C-STORE. It needs the package's extra
`[dicom]`.

```sh
fluorod-client store run.dcm --to pacs.example.org:104 --called PACS
```

It checks all files before it connects, and sends each from the disk as it is. A file that is not
compressed is encoded anew, in memory, if the receiver takes only the default transfer syntax. The
exit status is 0 only if the receiver has confirmed every file. A file that it refuses does not stop
the others. Messages give the receiver's status by number and name, and leave out its comment, which
could name the patient.

The connection is not encrypted. Use it on a network that you trust, or through a tunnel.
"""

_IMPLICIT = "1.2.840.10008.1.2"
_UNCOMPRESSED = (_IMPLICIT, "1.2.840.10008.1.2.1", "1.2.840.10008.1.2.1.99")
_PDU_BYTES = 1 << 20  # to a receiver that sets no limit
_MOST_QUEUED_BYTES = 16 << 20
_POLL_S = 0.002


class _Instance(NamedTuple):
    path: Path
    sop_class: str
    syntax: str


class _Peer(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def _peer(text: str) -> _Peer:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:/\s]+)):([0-9]{1,5})", text)
    if not match or not 0 < int(match[3]) < 65536:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return _Peer(match[1] or match[2], int(match[3]))


def _title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text) or not text.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not 1 to 16 ASCII characters without \\")
    return text


def _instance(path: Path) -> _Instance:
    with naming_in_errors(path), path.open("rb") as file:
        if file.read(132)[128:] != b"DICM":
            raise ValueError("it is no DICOM file; `convert` makes one")
        meta = (dataset := check_whole(path)).file_meta
        if "Image Storage" in getattr(
            meta.get("MediaStorageSOPClassUID"), "name", ""
        ) and not dataset.get("BitsAllocated"):
            raise ValueError("the file is truncated: it has no image")
        if not meta.get("MediaStorageSOPClassUID") or not meta.get("MediaStorageSOPInstanceUID"):
            raise ValueError("it does not say which class and instance it is")
        return _Instance(path, meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID)


def _limit_queue(association: Any, timeout: float) -> None:
    """pynetdicom would read a whole file into its queue if the network is slower than the disk."""
    provider, send = association.dul, association.dul.send_pdu
    if not 0 < association.acceptor.maximum_length <= _PDU_BYTES:
        for item in association.acceptor.primitive.user_information:
            if hasattr(item, "maximum_length_received"):
                item.maximum_length_received = _PDU_BYTES
    most = _MOST_QUEUED_BYTES // association.acceptor.maximum_length

    def send_when_there_is_room(primitive: Any) -> None:
        deadline = time.monotonic() + timeout
        while provider.to_provider_queue.qsize() > most:
            if not provider.is_alive() or time.monotonic() > deadline:
                provider.send_pdu = send
                raise ConnectionError("the receiver stopped taking it")
            time.sleep(_POLL_S)
        send(primitive)

    provider.send_pdu = send_when_there_is_room
    provider.socket.socket.settimeout(timeout)


def _associate(options: argparse.Namespace, instances: list[_Instance]) -> Any:
    pynetdicom = optional_module("pynetdicom", "dicom")
    pynetdicom._config.STORE_SEND_CHUNKED_DATASET = True
    entity = pynetdicom.AE(options.calling)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = options.timeout
    entity.network_timeout = None  # a receiver is silent for as long as a file takes
    contexts = {(each.sop_class, each.syntax) for each in instances}
    contexts |= {(each.sop_class, _IMPLICIT) for each in instances if each.syntax in _UNCOMPRESSED}
    for sop_class, syntax in sorted(contexts):
        entity.add_requested_context(sop_class, syntax)

    with naming_in_errors(options.to):
        association = entity.associate(*options.to, ae_title=options.called)
    if association.is_rejected:
        reason = association.acceptor.primitive.reason_str
        raise ConnectionError(
            f"{options.to} refused {options.calling} for {options.called}: {reason}"
        )
    if association.rejected_contexts and not association.accepted_contexts:
        raise ConnectionError(f"{options.to} takes no file of this class and transfer syntax")
    if not association.is_established:
        raise ConnectionError(f"no DICOM receiver answers at {options.to}")
    _limit_queue(association, options.timeout)
    return association


def _send(association: Any, instance: _Instance) -> None:
    """Raises ValueError if the file was refused, and ConnectionError if no more can be sent."""
    syntaxes = [
        context.transfer_syntax[0]
        for context in association.accepted_contexts
        if context.abstract_syntax == instance.sop_class
    ]
    is_as_stored = instance.syntax in syntaxes
    if not is_as_stored and not (_IMPLICIT in syntaxes and instance.syntax in _UNCOMPRESSED):
        raise ValueError("the receiver takes no file of this class and transfer syntax")
    try:
        answer = association.send_c_store(
            instance.path if is_as_stored else read_dataset(instance.path, with_pixels=True)
        )
    except RuntimeError:
        raise ConnectionError("the receiver has hung up") from None
    if "Status" not in answer:
        raise ConnectionError("the receiver hung up, or did not confirm it in time")

    known = optional_module("pynetdicom.status", "dicom")
    category = known.code_to_category(answer.Status)
    _, meaning = known.STORAGE_SERVICE_CLASS_STATUS.get(answer.Status, ("", "unknown"))
    status = f"the status 0x{answer.Status:04X} ({meaning})"
    if category == known.STATUS_WARNING:
        say(f"warning: {instance.path} was stored with {status}")
    elif category != known.STATUS_SUCCESS:
        raise ValueError(f"the receiver refused it with {status}")


def _store(options: argparse.Namespace) -> int:
    warnings.simplefilter("ignore")  # pydicom's have the values of fields
    instances = [_instance(path) for path in options.files]
    association, stored = _associate(options, instances), 0
    try:
        for instance in instances:
            try:
                _send(association, instance)
                stored += 1
            except ValueError as error:
                say(f"{instance.path}: {error}")
            except ConnectionError as error:
                say(f"{instance.path}: {error}")
                break
        else:
            association.release()
    finally:
        if association.is_established:
            association.abort()
    print(f"stored {stored} of {len(instances)} file(s) at {printable(options.to)}")
    return 0 if stored == len(instances) else 1


def define_store(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_store)
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", type=Path, help="a DICOM file")
    add("--to", metavar="HOST:PORT", type=_peer, required=True, help="where the receiver listens")
    add("--called", metavar="TITLE", type=_title, default="ANY-SCP", help="its AE title [ANY-SCP]")
    add("--calling", metavar="TITLE", type=_title, default="FLUOROD", help="our AE title [FLUOROD]")
    add("--timeout", metavar="SECONDS", type=NUMBER, default=60, help="the longest wait [60]")
