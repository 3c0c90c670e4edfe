from tests.drill.corruption import CorruptionDrill


async def test_no_corruption_stops_the_daemon_alters_a_message_or_loses_one_in_silence(tmp_path):
    drill = await CorruptionDrill(tmp_path).run(range(12))
    assert drill.faults == {} and drill.outcomes.total() == 12 and len(drill.arrived) == 3
