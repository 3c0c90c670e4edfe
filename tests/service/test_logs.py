import io
import logging

from adapter.service.logs import MOST_ALIKE, MOST_EQUAL, WINDOW_S, ThinningHandler


def test_repeated_lines_are_thinned_and_counted_and_other_lines_pass():
    now, stream, log = [0], io.StringIO(), logging.Logger("test")
    log.addHandler(handler := ThinningHandler(stream, lambda: now[0]))

    def flood(count):
        for number in range(count):
            log.error("too many open files")
            log.warning("message %d is parked", number)

    flood(1000)
    log.info("destination engine is up")
    assert len(stream.getvalue().splitlines()) == MOST_EQUAL + MOST_ALIKE + 1 and "is up" in stream.getvalue()
    now[0] += WINDOW_S
    handler.end_window_if_due()
    flood(1)
    assert [line.split(" ", 1)[1] for line in stream.getvalue().splitlines()[-4:]] == [
        "ERROR 980 repeated lines left out; the last was: too many open files",
        "WARNING 700 repeated lines left out; the last was: message 999 is parked",
        "ERROR too many open files",
        "WARNING message 0 is parked",
    ]
