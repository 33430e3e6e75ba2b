"""The ways in which real instruments spell their replies."""

import re
import socket
import threading
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import pytest
from pyvisa.constants import ResourceAttribute

from labfit.events import Control
from labfit.rig.connect import connect
from labfit.rig.errors import Fault
from labfit.rig.settings import Connection, Nominal
from labfit_drivers import visa
from labfit_drivers.mso import Mso

DATA = b"\n\r#12\x00\xff,\r\n"
ENDINGS = [b"\n", b"\r\n", b""]


def indefinite(reply):
    return b"#0" + reply[2 + int(reply[1:2]) :] if reply.startswith(b"#") else reply


SPELLINGS = {
    "CR LF": lambda reply: reply[:-1] + b"\r\n" if reply else reply,
    "no LF after a block": lambda reply: reply[:-1] if reply.startswith(b"#") else reply,
    "#0": indefinite,
}


@contextmanager
def linked(replies):
    """A link to a bare socket that gives these replies."""
    replies = {"*IDN?": b"A,B,C,D\n", "*ESR?": b"0\n"} | replies
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def attend():
            connection = listener.accept()[0]
            with suppress(ConnectionError), connection, connection.makefile("rb") as lines:
                for line in lines:
                    connection.sendall(replies[line.decode().strip()])

        threading.Thread(target=attend, daemon=True).start()
        address = f"TCPIP::127.0.0.1::{listener.getsockname()[1]}::SOCKET"
        with closing(visa.Link(Connection(address=address, timeout=1))) as link:
            yield link


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("scope", ["mso", "infiniivision", "ds1000z"])
def test_shots_are_true_in_any_spelling(serve, volts, scope, spelling):
    server = serve("awg5200", scope)
    answer = server.scope.answer
    server.scope.answer = lambda message: SPELLINGS[spelling](answer(message))
    with connect(server.rig, Nominal(), Control()) as bench:
        for seed in range(2):
            sent = volts(bench, seed)
            assert server.is_true(bench.shoot(sent), sent)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("head", [b"#210", b"#9000000010", b"#0"])
def test_a_block_leaves_the_next_reply_whole(head, ending):
    with linked({"DATA?": head + DATA + ending, "NEXT?": b"7\r\n", "NONE?": b"\n"}) as link:
        link.open()
        assert [link.ask_block("DATA?", len(DATA)) for _ in range(2)] == [DATA, DATA]
        assert [link.ask("NEXT?"), link.ask("NONE?"), link.ask("NEXT?")] == ["7", "", "7"]


@pytest.mark.parametrize("reply", [b"#210" + DATA, b"#210" + DATA + b"\r\n", b"#0" + DATA + b"\n"])
def test_a_block_is_read_to_the_end_of_its_message_where_messages_have_one(reply):
    with linked({"DATA?": reply, "NEXT?": b"7\n"}) as link:
        link.open()
        # Silence now ends a message, as the END flag does on USB and VXI-11.
        link._resource.set_visa_attribute(ResourceAttribute.suppress_end_enabled, False)
        link._framed, link.timeout = True, 0.3
        assert link.ask_block("DATA?", len(DATA)) == DATA
        assert link.ask("NEXT?") == "7"


@pytest.mark.parametrize(
    ("reply", "cause"), [(b"+0\n", "not with a block"), (b"#0ab\n", "does not state its length")]
)
def test_what_is_no_whole_block_is_refused(reply, cause):
    with linked({"DATA?": reply}) as link:
        link.open()
        with pytest.raises(Fault, match=cause):
            link.ask_block("DATA?")


@pytest.mark.parametrize(
    "identity",
    [
        "TEKTRONIX,MSO64,{},FV:2.4\xb5",
        "\xffTEKTRONIX,MSO64,{},FV:2.4\0",
        "TEKTRONIX,MSO64,{},CF:91.1CT,FV:2.4",
        "TEKTRONIX, MSO64, {}, FV:2.4",
    ],
)
def test_an_untidy_identity_is_recognised(serve, identity):
    server = serve()
    server.scope.identity = identity
    with closing(Mso(server.rig.scope)) as scope:
        scope.reconnect()
        assert scope.model == "MSO64"
        assert re.fullmatch(r"TEKTRONIX,[ -~]*FV:2\.4", scope.identity)


@pytest.mark.parametrize("rest", [b"k,\x80\x81,\x82\x83," + b"\x84" * 20, b"k,l,m,n", b"k,l" * 200])
def test_the_rest_of_an_old_block_is_not_taken_for_the_identity(rest):
    with linked({"*IDN?": rest + b"\nA,B,C,D\n", "NEXT?": b"7\n"}) as link:
        assert (link.open(), link.ask("NEXT?")) == ("A,B,C,D", "7")


def test_a_usb_instrument_that_cannot_be_opened_points_to_its_permissions(monkeypatch):
    def refuse(*_, **__):
        raise ValueError("No device found.")

    monkeypatch.setattr(visa, "manager", lambda: SimpleNamespace(open_resource=refuse))
    with pytest.raises(Fault, match=r"No device found.*permission"):
        visa.Link(Connection(address="USB::1::2::3::INSTR")).open()
