"""What scores and strips keep of a patient, and what they must not hand to the next."""

from adapter.core.entities import Patient
from adapter.core.times import FOREVER
from adapter.driver import Waveform
from adapter.patients.model import Stay
from tests.pipeline.rig import T0, Box

CHECK = {"rr": 16, "spo2": 90, "oxygen": "air", "nibp_sys": 120, "pulse": 70, "acvpu": "A", "temp": 37}


def stay(who, since, until=None):
    until_ms = FOREVER if until is None else (T0 + until) * 1000
    return Stay("ICU^07", Patient(who), (T0 + since) * 1000, until_ms, "adt", "", 0)


class BoxWithStrips(Box):
    strips = ()

    def publish(self, publication):
        if publication.body.waves:
            self.strips += (publication.body.waves,)
        else:
            super().publish(publication)


def test_a_strip_holds_nothing_of_the_previous_patient(tmp_path):
    box = BoxWithStrips(tmp_path, top='rules = ["adult"]', destination="waveforms = true")
    box.pipeline.ward.set_stays({"ICU^07": [stay("A", -100, 20), stay("B", 20)]})
    for second in range(40):
        box.report(Waveform("pleth", [1 if second < 20 else 2] * 10, 10))
        box.stream(1, spo2=97 if second < 22 else 85)
    ((wave,),) = box.strips
    assert {count * wave.resolution for count in wave.counts} == {2}
    assert wave.start_ms >= (T0 + 20) * 1000, "else the store would hold the strip, as partly someone else's"


def test_the_scale_of_a_temporary_id_goes_to_the_patient_it_is_merged_into(tmp_path):
    box = Box(tmp_path, top='scores = ["news2"]')
    box.pipeline.ward.spo2_scales = {"TEMP": 2}
    box.pipeline.ward.set_stays({"ICU^07": [stay("A", -100)]}, {"TEMP": "A"})
    box.stream(1, **CHECK)
    assert [values["news2"] for _, values in box.vitals if "news2" in values] == [0]


def test_a_spot_check_just_before_a_change_of_patient_is_still_scored(tmp_path):
    box = Box(tmp_path, top='scores = ["news2"]')
    box.pipeline.ward.set_stays({"ICU^07": [stay("A", -100, 1), stay("B", 1)]})
    box.stream(1, nibp_sys=95)
    box.stream(4, rr=25)
    assert [(second, it["news2_at_least"]) for second, it in box.vitals if "news2_at_least" in it] == [(0, 2), (1, 3)]
