import time

import numpy as np
import pytest

from labfit.rig.protocols import Trace


def capture_keysight(lab, *changes):
    scope = lab.scope
    scope.write(":CHAN1:PROB 1", ":CHAN2:PROB 1", ":TRIG:SWE NORM")
    scope.write(":STOP", ":CHAN1:SCAL 0.3;OFFS 0.1", ":TIM:RANG 80e-6;REF LEFT")
    scope.write(":TRIG:SOUR CHAN2;LEV 0.5", ":WAV:POIN MAX;POIN:MODE RAW", *changes)
    scope.ask(":AER?")
    scope.write(":SING")
    scope.poll(":AER?", "+1")
    lab.fire()
    scope.poll(":OPER:COND?", "+0")


def read_keysight(lab, dtype="u1"):
    *_, step, start, _, gain, origin, reference = lab.scope.numbers(":WAV:PRE?")
    codes = lab.scope.block(":WAV:DATA?", dtype)
    return Trace(codes, gain, origin - reference * gain, start, step)


def capture_rigol(lab, depth, *changes):
    scope = lab.scope
    scope.write(":CHAN1:PROB 1;SCAL 0.5;OFFS 0.3", ":CHAN2:PROB 1;SCAL 1", ":RUN")
    scope.write(":TRIG:EDGE:SOUR CHAN2;LEV 0.5", f":ACQ:MDEP {depth}")
    scope.write(":TIM:SCAL 1e-5;OFFS 4e-5", *changes, ":STOP", ":SING")
    scope.poll(":TRIG:STAT?", "WAIT")
    lab.fire()
    scope.poll(":TRIG:STAT?", "STOP")


def read_rigol(lab, dtype, last):
    lab.scope.write(f":WAV:MODE RAW;FORM {'BYTE' if dtype == 'u1' else 'WORD'};STOP {last}")
    *_, step, start, _, gain, origin, reference = lab.scope.numbers(":WAV:PRE?")
    codes = lab.scope.block(":WAV:DATA?", dtype)
    return Trace(codes, gain, -(origin + reference) * gain, start, step)


def assert_shows_the_sine(lab, trace):
    t = trace.start + trace.step * np.arange(len(trace.codes)) - 212e-9  # the filter's lag
    expected = np.sin(np.pi * 0.5 / 1.25 * np.sin(4 * np.pi * t.clip(0, 60e-6) / 60e-6))
    assert np.abs(trace.volts() - expected).max() < 0.04
    assert lab.server.is_true(trace)


def test_mso_trace(ready):
    lab = ready()
    lab.scope.write("CH1:OFFS 0.1;POS -0.5")
    assert_shows_the_sine(lab, lab.shoot())
    assert lab.scope.ask("CH1:CLIP?;*ESR?;:ALLEV?").startswith('0;128;0,"No events')


@pytest.mark.parametrize(
    ("setting", "dtype"),
    [(":WAV:FORM BYTE", "u1"), (":WAV:FORM WORD", ">u2"), (":WAV:FORM WORD;UNS 0;BYT LSBF", "<i2")],
)
def test_infiniivision_trace(ready, setting, dtype):
    lab = ready(scope="infiniivision")
    capture_keysight(lab, setting)
    assert_shows_the_sine(lab, read_keysight(lab, dtype))
    assert lab.scope.ask(":SYST:ERR?") == '+0,"No error"'


@pytest.mark.parametrize(
    ("model", "depth", "dtype"),
    [("dho", 10_000, "<u2"), ("dho", 10_000, "u1"), ("ds1000z", 60_000, "u1")],
)
def test_rigol_trace(ready, model, depth, dtype):
    lab = ready(scope=model)
    capture_rigol(lab, depth)
    assert_shows_the_sine(lab, read_rigol(lab, dtype, depth))
    assert lab.scope.ask(":SYST:ERR?") == '0,"No error"'


def test_the_dho_scales_as_a_real_one_did(lab):
    scope = lab(scope="dho").scope
    scope.write(":CHAN1:SCAL 0.05;OFFS -0.151453", ":WAV:FORM WORD")
    assert scope.numbers(":WAV:PRE?")[7:] == pytest.approx([6.6667e-6, -22718, 32768], rel=1e-5)


def test_a_trigger_before_the_scope_is_ready_is_lost(ready):
    lab = ready()
    lab.shoot()
    lab.server.scope.arm_seconds = 60
    lab.scope.do("ACQ:STATE 1")
    lab.fire()
    assert lab.scope.ask("TRIG:STATE?;:VERB OFF;:TRIG:STATE?") == "ARMED;ARM"


def test_the_mso_has_headers_discrete_rates_and_a_stop_that_stays(ready):
    lab = ready()
    assert lab.scope.ask("horiz:mode manu;mode?") == ":HORIZONTAL:MODE MANUAL"
    lab.shoot()
    assert lab.scope.numbers("HOR:MODE:SAMPLER 80e6;SAMPLER?;RECO 20000") == [62.5e6]
    lab.scope.write("ACQ:STATE 1")
    lab.scope.poll("TRIG:STATE?", "READY")
    lab.scope.write("TRIG FORC")
    assert len(lab.read_mso().codes) == 10_000


def test_the_mso_releases_events_only_after_esr(lab):
    scope = lab().scope
    assert scope.ask("HEAD 0;:SYST:ERR?;:ALLEV?").startswith("1,")
    assert scope.ask("*ESR?;ALLEV?") == '160;113,"Undefined header"'


def test_opc_waits_for_the_shot(ready):
    lab = ready()
    lab.arm_mso()
    lab.scope.write("*OPC?;:TRIG:STATE?")
    assert lab.connect("scope").ask("BUSY?") == "1"
    lab.fire()
    assert lab.scope.stream.readline() == b"1;SAVE\n"


def test_a_50_ohm_input_halves_the_volts(ready):
    lab = ready()
    whole = lab.shoot().volts().max()
    lab.scope.write("CH1:TER 50")
    assert lab.shoot().volts().max() == pytest.approx(whole / 2, abs=0.002)


@pytest.mark.parametrize("setting", [":WAV:POIN:MODE NORM", ":TIM:MODE WIND", ":RUN"])
def test_the_infiniivision_decimates(ready, setting):
    lab = ready(scope="infiniivision")
    capture_keysight(lab)
    assert len(read_keysight(lab).codes) == 400_000
    lab.scope.write(setting)
    assert 50_000 < len(read_keysight(lab).codes) <= 62_500


def test_the_infiniivision_marks_clipping_and_latches_its_arm_event(ready):
    lab = ready(scope="infiniivision")
    capture_keysight(lab, ":CHAN1:SCAL 0.05")
    trace = read_keysight(lab)
    assert (trace.codes.min(), trace.codes.max(), lab.server.is_true(trace)) == (1, 255, False)
    lab.scope.write(":SING")
    lab.scope.poll(":OPER:COND?", "+40")
    assert lab.scope.ask(":STOP;:AER?;:AER?") == "+1;+0"


def test_the_ds1000z_limits_chunks_and_sets_depth_only_while_running(ready):
    lab = ready(scope="ds1000z")
    assert lab.scope.numbers(":CHAN1:PROB?") == [10]
    capture_rigol(lab, 600_000)
    assert len(read_rigol(lab, "u1", 250_000).codes) == 250_000
    assert len(read_rigol(lab, "u1", 250_001).codes) == 0
    assert lab.scope.numbers(":ACQ:MDEP 6000;MDEP?;:WAV:PRE?")[:4] == [600_000, 0, 2, 1200]


def test_the_dho_needs_its_mode_toggled_after_a_new_depth(ready):
    lab = ready(scope="dho")
    lab.scope.write(":WAV:MODE RAW")
    capture_rigol(lab, "100k")
    assert lab.scope.ask(":ACQ:MDEP?;SRAT?") == "1.000E+5;6.250000E+08"
    assert len(read_rigol(lab, "<u2", 100_000).codes) == 10_000
    lab.scope.write(":WAV:MODE NORM")
    assert len(read_rigol(lab, "<u2", 100_000).codes) == 100_000


def test_a_rigol_shows_the_last_stop_while_it_arms(lab):
    lab = lab(scope="dho")
    lab.server.scope.arm_seconds = 60
    assert lab.scope.ask(":STOP;:SING;:TRIG:STAT?") == "STOP"
    assert lab.server.scope.state == "arming"


def test_an_infiniivision_assumes_a_probe_after_a_reset(lab):
    assert lab(scope="infiniivision").scope.numbers("*RST;:CHAN1:PROB?;:EXT:PROB?") == [10, 10]


def test_the_mso_takes_its_wave_view_without_a_number(lab):
    scope = lab().scope
    assert scope.ask("HEAD 0;*CLS;:DISP:WAVEV:CH3:STATE ON;:DISP:GLOB:CH3:STATE?;*ESR?") == "1;0"


@pytest.mark.parametrize(
    ("model", "acquire", "normal"),
    [
        ("mso", "ACQ:STOPA SEQ;STATE 1", "TRIG:A:MOD NORM"),
        ("infiniivision", ":SING", ":TRIG:SWE NORM"),
        ("dho", ":RUN", ":TRIG:SWE NORM"),
        ("ds1000z", ":RUN", ":TRIG:SWE NORM"),
    ],
)
def test_an_oscilloscope_triggers_by_itself_in_auto_mode_only(lab, model, acquire, normal):
    lab = lab(scope=model)
    lab.server.scope.auto_seconds = 0.01
    for commands, triggers in (
        (f"*RST;{acquire}", True),
        (f"*RST;{normal};:{acquire.lstrip(':')}", False),
    ):
        lab.scope.do(commands)
        time.sleep(0.03)
        lab.scope.do()
        assert (lab.server.scope.record is not None) == triggers
    assert lab.server.bench.shots == 0


@pytest.mark.parametrize(
    ("model", "acquire"), [("mso", "ACQ:STOPA SEQ;STATE 1"), ("infiniivision", ":DIG")]
)
def test_in_auto_mode_a_blocking_acquisition_ends_without_a_trigger(lab, model, acquire):
    assert lab(scope=model).scope.ask(f"{acquire};*OPC?") == "1"
