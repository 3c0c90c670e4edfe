"""The steps of the drill. The broker and the engine run on the host, so a power cut hits only the box."""

import time
from random import Random

from tests.drill import judge
from tests.drill.engine import MoodyEngine
from tests.drill.vm.image import HOST
from tests.drill.vm.machine import PORT, SLOW_S
from tests.drill.ward import BEDS, LAST_BED, RULE, SERIAL_BED, MqttBeds, SerialLines
from tests.support.waiting import wait_for

_PAUSE_S = 0.1


class VmDrill:
    def __init__(self, broker, seed):
        self.engine, self.serial = MoodyEngine(None), SerialLines()
        self.engine.behaves = True
        self.beds = MqttBeds(broker, Random(f"ward {seed}"))
        self.machine = None
        self._broker, self._plan = broker, Random(f"plan {seed}")

    def site_files(self):
        config = f"""
            facility = "GENERAL"
            rules = ["rules.toml"]

            [devices."{{bed}}-monitor"]
            driver = "json"
            url = "mqtt://{HOST}:{self._broker.port}"
            topic = "icu/{{bed}}/vitals"
            bed = "ICU^{{bed}}"

            [devices.serial]
            driver = "ascii-line"
            url = "{PORT}"
            bed = "ICU^{SERIAL_BED}"
            {self.serial.OPTIONS}

            [destinations.engine]
            format = "hl7-pcd"
            url = "mllp://{HOST}:{self.engine.port}"
            min_interval = "0s"
            send = ["vitals", "events"]
            retry.max_wait = "1s"
        """
        return {"vitalgate.toml": config, "rules.toml": RULE}

    def starts_at_boot(self):
        self._boot()
        assert self.machine.run(f"stat -c %U /proc/{self._unit('MainPID')}") == "vitalgate"
        for bed in (*BEDS, SERIAL_BED, LAST_BED):
            self.machine.run(f"vitalgate patient assign 'ICU^{bed}' P{bed} --since '10m ago'")
        self._mqtt_flows()

    def reads_a_usb_port_in_its_sandbox(self):
        self._serial_flows()

    def reads_the_port_again_after_unplugging(self):
        self.machine.unplug()
        self._until(lambda: "(unplugged?)" in self.machine.run("vitalgate status", expect=None))
        self.machine.plug_in()
        self._serial_flows()

    def reloads_and_refuses_a_bad_file(self):
        process, file = self._unit("MainPID"), "/etc/vitalgate/vitalgate.toml"
        self.machine.run(f"cp {file} /run/good.toml && echo [ >> {file}")
        self.machine.run("systemctl reload vitalgate", expect=1)
        self.machine.run(f"cp /run/good.toml {file} && sync && systemctl reload vitalgate")
        self._until(lambda: "the configuration was reloaded" in self._journal())
        self._mqtt_flows()
        assert self._unit("MainPID") == process

    def is_restarted_by_the_watchdog_when_frozen(self):
        frozen = self._unit("MainPID")
        self.machine.run(f"kill -STOP {frozen}")
        self._until(lambda: self._unit("MainPID") not in (frozen, "0") and self._unit("ActiveState") == "active")
        assert "Watchdog timeout" in self._journal()
        self._mqtt_flows()

    def survives_a_power_cut_with_a_backlog(self):
        self.engine.stop()
        self._publish_for(self._plan.uniform(5, 15))
        self._cut_power_and_boot(before_boot=self.engine.start)

    def survives_a_power_cut_in_a_drain(self):
        self.engine.stop()
        self._publish_for(self._plan.uniform(10, 15))
        enough = len(self.engine.receipts) + self._plan.randint(1, 60)
        self.engine.start()
        wait_for(lambda: len(self.engine.receipts) >= enough, SLOW_S)
        self._cut_power_and_boot()

    def survives_a_power_cut_at_work(self):
        self._publish_for(self._plan.uniform(2, 10))
        self._cut_power_and_boot()

    def has_lost_and_altered_nothing(self):
        self._serial_flows()
        self._mqtt_flows()
        self.machine.run("vitalgate backup /root/backup.db")  # which inspects the whole store
        self.machine.run("ls /var/lib/vitalgate/damaged-*", expect=2)
        others, of_serial = judge.split_off(f"ICU^{SERIAL_BED}", self.engine.receipts)
        assert (faults := judge.judge(self.beds.published, others)) == {}, faults
        lines = judge.serial_readings(of_serial)
        assert (faults := judge.judge_serial(self.serial.written, f"P{SERIAL_BED}", lines)) == {}, faults

    def _boot(self):
        self.machine.boot()
        self._until(lambda: self._unit("ActiveState") == "active" and ": connected" in self._journal())

    def _cut_power_and_boot(self, before_boot=lambda: None):
        self.machine.cut_power()
        before_boot()
        self._publish_for(1)
        self._boot()
        self._mqtt_flows()

    def _mqtt_flows(self):
        """Once this reading has reached the engine, so has all that was published before it."""
        before = len(self.engine.receipts)
        self.beds.publish(LAST_BED)
        self._until(lambda: judge.split_off(f"ICU^{LAST_BED}", self.engine.receipts[before:])[1])

    def _serial_flows(self):
        def has_arrived():
            self.machine.send_from_device(self.serial.next_line())
            return judge.split_off(f"ICU^{SERIAL_BED}", self.engine.receipts[before:])[1]

        before = len(self.engine.receipts)
        self._until(has_arrived)

    def _publish_for(self, seconds):
        for _ in range(round(seconds / _PAUSE_S)):
            time.sleep(_PAUSE_S)
            self.beds.publish(self._plan.choice(BEDS))

    def _until(self, condition):
        """Asks seldom, since each question takes the machine's one slow processor from the daemon."""
        deadline = time.monotonic() + SLOW_S
        while not condition():
            assert time.monotonic() < deadline, self._journal()
            time.sleep(4)

    def _unit(self, name):
        return self.machine.run(f"systemctl show --value -p {name} vitalgate")

    def _journal(self):
        return self.machine.run("journalctl -b -u vitalgate -o cat")
