"""Compresses a message for the store, where it is kept exactly as it was sent."""

import zlib

_DICTIONARY = b"""\
MSH|^~\\&|vitalgate||||+0000||ORU^R01^ORU_R01||P|2.6|||AL|NE||UNICODE UTF-8|||\
IHE_PCD_001^IHE PCD^1.3.6.1.4.1.19376.1.6.1.1.1^ISO
PID|1||""||^^^^^^U||||||||||||||||||||||||||Y
PV1|1|U
OBR|1|^vitalgate|^vitalgate|182777000^monitoring of patient^SCT|||+0000
OBX|||69965^MDC_DEV_MON_PHYSIO_MULTI_PARAM_MDS^MDC|1.0.0.0|||||||X|||||||
OBX|||69798^MDC_DEV_ECG_VMD^MDC|1.1.0.0|||||||X
OBX||NM|147842^MDC_ECG_HEART_RATE^MDC|1.1.0.147842||264864^MDC_DIM_BEAT_PER_MIN^MDC|||||R|||+0000||||
OBX|||69642^MDC_DEV_ANALY_SAT_O2_VMD^MDC|1.2.0.0|||||||X
OBX|||69643^MDC_DEV_ANALY_SAT_O2_CHAN^MDC|1.2.1.0|||||||X
OBX||NM|149530^MDC_PULS_OXIM_PULS_RATE^MDC|1.2.1.149530||264864^MDC_DIM_BEAT_PER_MIN^MDC|||||R|||+0000||||
OBX||NM|150456^MDC_PULS_OXIM_SAT_O2^MDC|1.2.1.150456||262688^MDC_DIM_PERCENT^MDC|||||R|||+0000||||
OBX|||69854^MDC_DEV_METER_PRESS_BLD_VMD^MDC|1.3.0.0|||||||X
OBX|||69855^MDC_DEV_METER_PRESS_BLD_CHAN^MDC|1.3.1.0|||||||X
OBX||NM|150037^MDC_PRESS_BLD_ART_ABP_SYS^MDC|1.3.1.150037||266016^MDC_DIM_MMHG^MDC|||||R|||+0000||||
OBX||NM|150038^MDC_PRESS_BLD_ART_ABP_DIA^MDC|1.3.1.150038||266016^MDC_DIM_MMHG^MDC|||||R|||+0000||||
OBX||NM|150039^MDC_PRESS_BLD_ART_ABP_MEAN^MDC|1.3.1.150039||266016^MDC_DIM_MMHG^MDC|||||R|||+0000||||
OBX|||70686^MDC_DEV_PRESS_BLD_NONINV_VMD^MDC|1.4.0.0|||||||X
OBX|||70687^MDC_DEV_PRESS_BLD_NONINV_CHAN^MDC|1.4.1.0|||||||X
OBX||NM|150021^MDC_PRESS_BLD_NONINV_SYS^MDC|1.4.1.150021||266016^MDC_DIM_MMHG^MDC|||||R|||+0000||||
OBX||NM|150022^MDC_PRESS_BLD_NONINV_DIA^MDC|1.4.1.150022||266016^MDC_DIM_MMHG^MDC|||||R|||+0000||||
OBX||NM|150023^MDC_PRESS_BLD_NONINV_MEAN^MDC|1.4.1.150023||266016^MDC_DIM_MMHG^MDC|||||R|||+0000||||
OBX|||69902^MDC_DEV_METER_TEMP_VMD^MDC|1.5.0.0|||||||X
OBX|||69903^MDC_DEV_METER_TEMP_CHAN^MDC|1.5.1.0|||||||X
OBX||NM|150364^MDC_TEMP_BODY^MDC|1.5.1.150364||268192^MDC_DIM_DEGC^MDC|||||R|||+0000||||
OBX|||70658^MDC_DEV_GENERAL_VMD^MDC|1.6.0.0|||||||X
OBX|||70659^MDC_DEV_GENERAL_CHAN^MDC|1.6.1.0|||||||X
OBX||NM|151562^MDC_RESP_RATE^MDC|1.6.1.151562||264928^MDC_DIM_RESP_PER_MIN^MDC|||||R|||+0000||||
OBX||NM|151708^MDC_CONC_AWAY_CO2_ET^MDC|1.6.1.151708||266016^MDC_DIM_MMHG^MDC|||||R|||+0000||||
""".replace(b"\n", b"\r")
"""Text that most messages of vitals share. It makes them a third as large, in a third of the time.

It is part of the store's format: never change it, or the messages that were stored with it cannot be read.
"""

# zlib's usual window and tables take longer to set up than a message takes to compress.
_PREPARED = zlib.compressobj(level=1, wbits=13, memLevel=3, zdict=_DICTIONARY)


def pack(payload: bytes) -> bytes:
    compressor = _PREPARED.copy()
    return compressor.compress(payload) + compressor.flush()


def unpack(stored: bytes) -> bytes:
    """Give the message back, or nothing if it is damaged: SQLite does not notice damage inside a value.

    It also reads the messages of format 1, which were compressed without the dictionary.
    """
    decompressor = zlib.decompressobj(zdict=_DICTIONARY)
    try:
        payload = decompressor.decompress(stored)
    except (zlib.error, TypeError):
        return b""
    return payload if decompressor.eof else b""  # zlib verifies its checksum only at the end
