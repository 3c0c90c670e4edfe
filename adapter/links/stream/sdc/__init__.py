"""IEEE 11073 SDC as a transport, through the optional library sdc11073. It is imported only when a device needs it."""
