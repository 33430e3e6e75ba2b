"""Every declared header of every instrument, spoken to without a socket."""

import random
import re

import pytest

from labfit.rig.settings import Nominal
from labfit_sim.emulators.rack import Message
from labfit_sim.emulators.scpi import Setting, _declared
from labfit_sim.serve import GENERATORS, SCOPES, Server

ARGUMENTS = ["", "0", "1", "-1", "1e300", "1e-300", "MAX", "MIN", "ON", '"w"', "\0", "1,2", "é,;'"]


@pytest.fixture(params=[*GENERATORS, *SCOPES])
def instrument(request):
    role = "generator" if request.param in GENERATORS else "scope"
    server = Server("sim:bench", Nominal(), **{role: request.param})
    rack = server.scope.rack
    rack.close()  # so that nothing waits for a trigger
    with rack.lock:
        yield server.instruments["awg1" if role == "generator" else "scope"]


def say(instrument, text):
    return instrument.answer(Message(text, len(text), [b"\1\0\0\0" * 32]))


def long_and_short(spelling):
    spelling = spelling.replace("#", "2")
    return re.sub(r"[\[\]]", "", spelling).lower(), re.sub(r"\[.*?\]|[a-z]", "", spelling)


def test_each_setting_takes_what_it_answers(instrument):
    say(instrument, "HEAD 0;:HOR:MODE MAN;*CLS")
    for member in _declared(type(instrument)).values():
        for spelling in member.spellings.split() if isinstance(member, Setting) else ():
            long, _ = long_and_short(spelling)
            value = say(instrument, f"{long}?").decode().strip()
            assert say(instrument, f"{long} {value};:{long}?").decode().strip() == value
            assert not instrument.errors, spelling


def test_no_argument_breaks_an_instrument(instrument):
    spellings = [s for m in _declared(type(instrument)).values() for s in m.spellings.split()]
    headers = [header for spelling in spellings for header in long_and_short(spelling)]
    rng = random.Random(0)
    for _ in range(6000):
        reply = say(instrument, f"{rng.choice(headers)} {rng.choice(ARGUMENTS)}")
        assert not reply or reply.endswith(b"\n")
    assert len(instrument.errors) <= 20
    assert say(instrument, "*IDN?").count(b",") == 3
