"""Works out who was in which bed, and on which device, when; and from that, whose a reading is.

The history is derived from scratch from the stored messages, so the order in which they arrive does not matter:

| From                          | To                                                   | In                           |
|-------------------------------|------------------------------------------------------|------------------------------|
| a message or a command        | *movements*: what it says, for one patient           | `adt`, `pcim`                |
| one patient's movements       | the same, with later corrections applied             | `corrections`                |
| those                         | *steps*: from when the patient is where              | `steps`                      |
| the steps, their *itinerary*  | *claims*: the times they ask of each bed and device  | `itinerary`, `associations`  |
| all claims on one bed         | *periods*: who had it, or why nobody did             | `occupancy`                  |
| the periods, and a reading    | its patient, or the cause for holding it             | `attribution`                |

One visit never claims two beds at once, and a bed goes to one claim at a time. So no two patients share a bed, and a
message changes no more than its own patient's beds. `adapter.store.history` keeps movements, claims and periods.
"""
