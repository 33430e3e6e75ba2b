from labfit.rig import plugins
from labfit.rig.settings import Connection


def test_serial_drivers_leave_a_visa_address_to_a_later_driver(monkeypatch):
    installed = plugins.drivers("bias") | {"mine": lambda connection: connection.address}
    monkeypatch.setattr(plugins, "drivers", lambda role: installed)
    address = "TCPIP::127.0.0.1::1::SOCKET"
    assert plugins.open_instrument("bias", Connection(address=address)) == address
