import socket
from contextlib import closing

import pytest

from benchmarks.faults import HARM, faulty_run
from labfit.events import Control, Notice
from labfit.rig.connect import connect
from labfit.rig.errors import Fault, RigError
from labfit.rig.plugins import open_instrument
from labfit.rig.settings import Connection, Nominal
from labfit_drivers.visa import Link

LINK = ["time-out", "late-reply"]
NETWORK = [*LINK, "power-cycle", "dropped-connection", "truncated-block", "missed-trigger"]


@pytest.mark.parametrize(
    ("generator", "scope", "instrument", "kinds"),
    [
        ("trueform", "mso", "awg1", NETWORK),
        ("trueform", "mso", "awg3", ["missed-trigger"]),
        ("awg5200", "mso", "awg1", NETWORK),
        *(("awg5200", s, "scope", NETWORK) for s in ("mso", "infiniivision", "dho", "ds1000z")),
        ("awg5200", "mso", "laser", LINK),
        ("awg5200", "mso", "bias", LINK),
    ],
)
def test_a_fault_is_logged_and_the_shot_repeated(serve, volts, generator, scope, instrument, kinds):
    server, events = serve(generator, scope, timeout=0.3), []
    with connect(server.rig, Nominal(), Control([events.append])) as bench:
        bench.retry(lambda: bench.shoot(volts(bench)))
        for seed, kind in enumerate(kinds, 1):
            events.clear()
            server.inject(kind, instrument)
            sent = volts(bench, seed)
            assert server.is_true(bench.retry(lambda: bench.shoot(sent)), sent), kind  # noqa: B023
            assert any(isinstance(event, Notice) for event in events), kind
    assert server.outputs_on() == []


@pytest.mark.parametrize(("seed", "retries", "end"), [(1, 8, "finished"), (6, 0, "gave_up")])
def test_random_faults_in_a_training_run_do_no_harm(quick_supply, seed, retries, end):
    tally = faulty_run(seed, shots=6, rate=0.15, retries=retries, meddling=0.4)
    assert tally[end] == 1
    assert tally["faults"] >= (5 if retries else 1)
    assert {name: tally[name] for name in HARM if tally[name]} == {}


def test_an_upload_to_an_instrument_that_stopped_reading_times_out(serve, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        address = f"TCPIP::127.0.0.1::{deaf.getsockname()[1]}::SOCKET"
        with closing(Link(Connection(address=address, timeout=0.2))) as link:
            replies = iter(["A,B,C,D", "0"])
            monkeypatch.setattr(link, "_request", lambda query, timeout: None)
            monkeypatch.setattr(link, "_read", lambda: next(replies))
            link.open()
            with pytest.raises(Fault, match="in time"):
                link.write("DATA ", bytes(50_000_000))


def test_a_laser_whose_interlock_tripped_is_not_lit_again(serve, volts):
    server = serve()
    with (
        pytest.raises(RigError, match="interlock tripped"),
        connect(server.rig, Nominal(), Control()) as bench,
    ):
        bench.shoot(volts(bench))
        laser = bench.instruments.laser
        laser.off()
        laser._ask = lambda command, ask=laser._ask: "80" if command == "err" else ask(command)
        bench.retry(lambda: bench.shoot(volts(bench)))
    assert server.outputs_on() == []


def test_a_fault_while_connecting_or_ramping_is_retried_too(serve):
    server = serve(timeout=0.3)
    server.inject("dropped-connection", "awg2")
    with connect(server.rig, Nominal(), Control()) as bench:
        server.inject("time-out", "bias")
        bench.set_bias(1.5)
        assert bench.instruments.bias.voltage() == 1.5
    assert server.faults.happened.total() == 2


@pytest.mark.parametrize("role", ["laser", "bias"])
def test_another_instrument_on_the_same_port_is_not_taken_over(serve, role):
    with closing(open_instrument(role, serve().rig.connections[role])) as source:
        source.reconnect()
        source.identity = "the one that was there before"
        with pytest.raises(Fault, match="no longer"):
            source.reconnect()
