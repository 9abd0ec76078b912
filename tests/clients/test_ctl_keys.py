"""fluorod-ctl presents its key on every connection that it makes."""

import signal
import subprocess

from peers import PATIENCE_S

from harness import Daemon, find_program, launch, private_endpoint, wait_until


def test_an_interrupt_gives_a_calibration_up(sockets):
    ctl, address = find_program("fluorod-ctl"), private_endpoint("tcp", None)
    for name in "daemon", "alice":
        subprocess.run([ctl, "keygen", sockets / name], check=True)
    guarded = f"{address},allow-keys={sockets}/alice.key"
    keyed = f"{address},key={sockets}/alice.key_secret,daemon-key={sockets}/daemon.key"

    with Daemon("--key", sockets / "daemon.key_secret", control=(guarded, keyed)) as daemon:
        command = [ctl, "--control", keyed, "calibrate", "dark"]
        with launch(command, stderr=subprocess.PIPE) as program:
            wait_until(lambda: daemon.control.status()["calibrating"])
            program.send_signal(signal.SIGINT)
            try:
                assert "given up after 0 of" in program.communicate(timeout=PATIENCE_S)[1]
            finally:
                program.kill()
        assert daemon.control.status()["access"][0]["refused"] == 0
