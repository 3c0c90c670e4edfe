"""A bed to try rules on. Times are in seconds from `T0`."""

from adapter.core.catalogue import standard_catalogue
from adapter.core.model import Block, Frame, Stamp
from adapter.rules.load import load_rules
from adapter.rules.watch import BedWatch

T0 = 1_775_000_000_000
BED = "ICU^07"
CATALOGUE = standard_catalogue()


def rules_from(folder, text, packs=()):
    (folder / "site.toml").write_text(text, encoding="utf-8")
    return load_rules([*packs, "site.toml"], folder, CATALOGUE)


def seconds(time_ms):
    return (time_ms - T0) / 1000


def stamp(second, arrived=None, jump=0, waited=False):
    arrived_ms = round(1000 * (second if arrived is None else arrived))
    return Stamp(T0 + round(1000 * (second + jump)), arrived_ms, jump_ms=1000 * jump, waited=waited)


class Bedside:
    spo2_scale = 1

    def __init__(self, rules, bed=BED, remembered=(), scores=(), catalogue=CATALOGUE):
        self.bed, self.events = bed, []
        self.watch = BedWatch(rules, bed, catalogue, remembered, scores, lambda: self.spo2_scale)

    def send(self, second, device="monitor", arrived=None, jump=0, waited=False, **values):
        once = frozenset(name for name in values if CATALOGUE[name].kind == "episodic" and values[name] is not None)
        self.events += self.watch.observe(Frame(device, self.bed, stamp(second, arrived, jump, waited), values, once))
        return self

    def spot_check(self, second, device="spot", arrived=None, **values):
        self.events += self.watch.observe(Frame(device, self.bed, stamp(second, arrived), values, frozenset(values)))
        return self

    def stream(self, first, last, **sample):
        for second in range(first, last + 1):
            self.send(second, **sample)
        return self

    def wave(self, second, channel, samples, rate_hz):
        self.events += self.watch.observe_block(Block("ventilator", self.bed, stamp(second), channel, samples, rate_hz))

    def tick(self, second, waiting=()):
        self.events += self.watch.tick(round(second * 1000), waiting)
        return self

    def story(self, rule=None):
        return [(event.phase, seconds(event.time_ms)) for event in self.events if rule in (None, event.rule)]
