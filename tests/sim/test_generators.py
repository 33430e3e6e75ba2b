import numpy as np
import pytest


def peak_volts(lab):
    lab.fire()
    return lab.server.played["J"].volts.max()


@pytest.mark.parametrize(
    "command",
    [
        "SOUR2:FUNC:ARB:SRAT 1e6",
        ":source2:Function:ARBITRARY:srate +1.0E+06",
        "SOUR2:FUNC:ARB:FILT OFF;*CLS;SRAT 1000000\r",
        "OUTP1 OFF;:SOUR2:FUNC:ARB:SRAT 1e6;",
    ],
)
def test_every_spelling_reaches_every_connection(lab, command):
    lab = lab()
    lab.awg.do(command)
    assert lab.connect("awg1").numbers("FUNC:ARB:SRAT?;:SOUR2:FUNC:ARB:SRAT?") == [40e3, 1e6]
    assert lab.awg.ask("SYST:ERR?") == '+0,"No error"'


def test_errors_queue_in_order(lab):
    awg = lab().awg
    awg.write("*CLS", "SOURC1:VOLT 1", "SOUR3:VOLT 1", "VOLT", "VOLT nan", "VOLT 11", "FUNC:ARB x")
    awg.write("SOUR1:VOLT:OFFS 0;SOUR1:VOLT 1", "*TRG", "*RST 1")
    codes = [int(awg.ask("SYST:ERR?").split(",")[0]) for _ in range(10)]
    assert codes == [-113, -114, -109, -224, -222, 785, -113, -211, -108, 0]
    assert awg.numbers("VOLT?;*ESR?;*ESR?") == [10, 56, 0]


def test_a_block_may_hold_line_feeds_quotes_and_hashes(ready):
    lab = ready()
    codes = np.frombuffer(b'\n\n"#15;,\n\xff' * 20, "<i2")
    lab.load_trueforms(codes)
    lab.fire()
    volts = lab.server.played["J"].volts
    np.testing.assert_allclose(volts, codes / np.ptp(codes.astype(int)), atol=1e-6)


def test_amplitude_refers_to_the_span_of_the_data(ready):
    lab = ready()
    lab.load_trueforms(lab.WAVE // 2)
    assert peak_volts(lab) == pytest.approx(0.5, abs=1e-3)
    assert lab.awg.numbers("VOLT? MAX") == pytest.approx([5], abs=1e-3)


def test_a_high_impedance_doubles_the_volts(ready):
    lab = ready(load=1e6)
    assert peak_volts(lab) == pytest.approx(1, abs=1e-3)
    assert lab.awg.numbers("OUTP1:LOAD INF;LOAD?;:VOLT?") == [9.9e37, 2]
    assert peak_volts(lab) == pytest.approx(1, abs=1e-3)


def test_a_reused_name_keeps_the_old_data_even_after_a_reset(ready):
    lab = ready()
    lab.awg.write("*RST")
    lab.awg.upload("DATA:ARB:DAC W", lab.WAVE[:100])
    assert lab.awg.ask("SYST:ERR?").startswith("+786")
    assert lab.awg.numbers("DATA:ATTR:POIN? w") == [2401]


def test_apply_turns_the_output_on(lab):
    lab = lab()
    assert lab.awg.ask("TRIG:SOUR BUS;:APPL:ARB 1e6;:TRIG:SOUR?") == "IMM"
    assert lab.server.outputs_on() == ["J"]


@pytest.mark.parametrize("command", ["OUTP:TRIG ON", "TRIG1:SOUR BUS", "OUTP1 OFF"])
def test_a_follower_that_is_set_wrongly_does_not_play(ready, command):
    lab = ready()
    assert lab.server.is_true(lab.shoot())
    lab.awgs[1].do(command)
    assert not lab.server.is_true(lab.shoot())


def test_an_initiated_output_plays_once_and_shows_a_missed_trigger(ready):
    lab = ready()
    follower = lab.awgs[2]

    def initiate():
        return int(follower.ask("INIT1;:SYST:ERR?").split(",")[0])

    assert initiate() == -213
    follower.write("INIT1:CONT OFF")
    assert initiate() == 0
    assert [lab.server.is_true(lab.shoot()) for _ in range(2)] == [True, False]
    assert initiate() == 0
    lab.server.inject("missed-trigger", "awg3")
    lab.shoot()
    assert initiate() == -213
    assert follower.ask("ABOR;*OPC?") == "1"
    assert initiate() == 0


@pytest.fixture
def awg5208(lab):
    lab = lab(generator="awg5200")
    lab.light()
    awg = lab.awg
    awg.ask("CLOC:SRAT 4e7;*OPC?")
    for n in range(1, 6):
        awg.write(f'WLIS:WAV:NEW "w{n}",2401,REAL', f'SOUR{n}:CASS:WAV "w{n}"')
        awg.write(f"SOUR{n}:RMOD TRIG;TINP ATR;VOLT 0.2;DAC:RES 15", f"OUTP{n} ON")
    awg.upload('WLIS:WAV:DATA "w1",0,2401', (lab.WAVE / 32767).astype("<f4"))
    awg.upload('WLIS:WAV:MARK:DATA "w1",0,40', np.full(40, 0x80, "u1"))
    awg.write("TRIG:LEV 1.4,ATR", "AWGC:RUN")
    awg.poll("AWGC:RST?", "1")
    assert awg.ask("SYST:ERR:ALL?") == '0,"No error"'
    return lab


def test_the_awg5208_triggers_the_scope_with_its_marker(awg5208):
    trace = awg5208.shoot()
    assert awg5208.server.is_true(trace)
    assert awg5208.server.played["J"].volts.max() == pytest.approx(0.1)


@pytest.mark.parametrize("command", ["SOUR1:DAC:RES 16", "OUTP1:WVAL:MARK1 HIGH", "OUTP:OFF ON"])
def test_without_a_marker_edge_the_scope_waits(awg5208, command):
    awg5208.awg.do(command)
    awg5208.arm_mso()
    awg5208.fire()
    assert awg5208.scope.ask("TRIG:STATE?") == "READY"


def test_a_trigger_straight_after_run_is_lost(awg5208):
    awg5208.server.instruments["awg1"].start_seconds = 60
    assert awg5208.awg.ask("AWGC:STOP;RUN;:TRIG:IMM ATR;:AWGC:RST?") == "0"
    assert awg5208.server.bench.shots == 0


def test_deleting_an_assigned_waveform_stops_the_run(awg5208):
    assert awg5208.awg.ask('WLIS:WAV:DEL "w2";:AWGC:RST?;:OUTP2?;:WLIS:SIZE?') == "0;0;4"


@pytest.mark.parametrize(
    "command", ['WLIS:WAV:NEW "w1",2400', 'WLIS:WAV:NEW "short",2399;:SOUR1:CASS:WAV "short"']
)
def test_the_awg5208_refuses_a_used_name_and_a_short_waveform(awg5208, command):
    assert awg5208.awg.ask(f"{command};:SYST:ERR?").startswith("-221")
